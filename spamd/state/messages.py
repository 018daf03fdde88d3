"""Fetching and moving a user's message for a command or the page, whether or not the daemon runs.

To the watcher such a move is the user's own. It teaches nothing if the same correction was given first.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from spamd.errors import SpamdError
from spamd.mail.digests import IDENTITY_BYTES
from spamd.mail.identity import identity as identity_of
from spamd.mail.message import Message
from spamd.mail.mime import MAX_BODY_BYTES
from spamd.mail.printable import printable
from spamd.maildir.store import MaildirStore
from spamd.mailstore.mailboxes import Mailboxes
from spamd.mailstore.roles import GOOD, Role, Roles
from spamd.mailstore.store import Copy, Flag, Mailbox, MailStore
from spamd.state.mailstores import mail_stores
from spamd.state.state import State
from spamd.store.copies import Copies
from spamd.store.database import Database
from spamd.store.mailboxes import locked, read_mailbox
from spamd.store.records import Records

_MOST_SEARCHED = 200
"""Where the records are behind, this many of the latest unrecorded messages in each folder are looked at."""


def fetch_message(state: State, user: str, identity: bytes) -> bytes | None:
    """None if it is no longer there. SpamdError if the mailbox cannot be read."""
    with _opened(state, user) as (_, mail), suppress(FileNotFoundError):
        for copy in _find(state.database, user, mail, identity):
            return mail.fetch(copy, MAX_BODY_BYTES).raw
    return None


def move_message(state: State, user: str, identity: bytes, junk: bool) -> bool:
    """Move it into Junk, or out of there to the Inbox. False if it needs no move; SpamdError if it fails."""
    roles = Roles(state.settings.folders)
    if state.settings.mode == "observe":
        raise SpamdError("nothing is moved in observe mode")
    if junk and roles.is_tag_only(user):
        raise SpamdError(f'{printable(user)} is in the setting "folders.tag_only", and may not see Junk')
    with _opened(state, user) as (store, mail):
        copies = _find(state.database, user, mail, identity)
        if not copies:
            raise SpamdError(f"the message is no longer in the mailbox of {printable(user)}")
        if not (
            misplaced := [it for it in copies if mail.role(it.folder) in (GOOD if junk else [Role.JUNK])]
        ):
            return False
        inboxes = (path for path in mail.folders() if mail.role(path) is Role.INBOX)
        if (target := mail.junk(create=not store.shared) if junk else next(inboxes, None)) is None:
            raise SpamdError(f"{printable(user)} has no {'Junk folder' if junk else 'Inbox'}")
        for copy in misplaced:
            mail.move(copy, target, Flag.DELETED)
    return True


@contextmanager
def _opened(state: State, user: str) -> Iterator[tuple[MailStore, Mailbox]]:
    try:
        with (
            closing(_store_of(state, user)) as store,
            locked(state.database, user),
            store.open(user, Roles(state.settings.folders)) as mail,
        ):
            yield store, mail
    except OSError as error:
        raise SpamdError(
            f"the mailbox of {printable(user)} cannot be used: {error.strerror or error}"
        ) from error


def _store_of(state: State, user: str) -> MailStore:
    state.database.require()
    stores, row = mail_stores(state), read_mailbox(state.database, user)
    names = row.stores if row else ()
    if known := [store for store in stores if store.name in names]:
        return known[0]
    if names and names[-1].startswith("/"):  # The daemon was given `--maildir`, which no other command takes.
        return MaildirStore(Mailboxes(names[-1]), lambda: state.settings.watching)
    for store in stores:
        if user in store.users():
            return store
    raise SpamdError(f"no mailbox of {printable(user)} is known here")


def _find(database: Database, user: str, mail: Mailbox, identity: bytes) -> list[Copy]:
    copies = Copies(database, user)
    recorded = [row.copy for row in copies.of(Records(database, user).deliveries(identity))]
    found = [copy for copy in mail.unchanged(recorded) if Flag.DELETED not in copy.flags]
    if found and len(found) == len(recorded):
        return found
    keys, found = {copy.key for copy in recorded}, []
    for path in (path for path, folder in mail.folders().items() if folder):
        listed = [copy for copy in mail.changes(path, "").copies if Flag.DELETED not in copy.flags]
        known = {row.copy.id for row in copies.within(path)}
        found += [copy for copy in listed if copy.key in keys]
        unknown = [copy for copy in listed if copy.id not in known][-_MOST_SEARCHED:]
        for copy in unknown:
            with suppress(FileNotFoundError):
                found += [copy] * (identity_of(Message(mail.fetch(copy, IDENTITY_BYTES).raw)) == identity)
    return found
