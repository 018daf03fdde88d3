"""Checks of each `[[imap]]` entry: the login, the folders, and what the server offers."""

import os
import stat
from collections.abc import Collection, Iterator
from contextlib import closing, suppress

from spamd.doctor.finding import Finding, some
from spamd.imap.folders import FolderList
from spamd.imap.logins import Logins
from spamd.mailstore.mailboxes import Mailboxes, named_user
from spamd.mailstore.roles import Roles
from spamd.settings.imap import Imap
from spamd.settings.root import Settings
from spamd.store.database import Database, StoreError
from spamd.store.mailboxes import all_mailboxes

_SAMPLES = 3
"""So many of a server's users are looked at."""
_CURES = {
    "login is refused": 'Correct "login" or the password; many providers want an app password. A corrected '
    "password file is tried at once. See docs/setup-imap.md.",
    "no password from": "Run this command as the daemon's user, who must be able to get the password.",
    "certificate": 'Put the name that the certificate has into "url", or trust it with "ca_file".',
    "": 'Start the server, or correct "url": imaps:// is for port 993, and imap:// for port 143.',
}
"""By words in the reason."""


def check_imap(settings: Settings, database: Database, problems: Collection[str]) -> Iterator[Finding]:
    """`problems` are those that a running daemon has reported."""
    for entry in settings.imap:
        yield from _password_file(entry)
        # A login of our own could be the one that locks the account.
        if refusal := next((it for it in problems if entry.name in it and "login is refused" in it), None):
            yield Finding("imap", "problem", f"{refusal.rstrip('.')}.", _CURES["login is refused"])
        elif users := _users(settings, entry, database):
            yield from _logins(settings, entry, users)
        else:
            text = f"{entry.name} has no users yet, so the master login has not been tried."
            yield Finding(
                "imap", "note", text, 'List one in "users", or send one a message through the filter.'
            )


def _password_file(entry: Imap) -> Iterator[Finding]:
    path = os.path.expanduser(entry.password_file)
    with suppress(OSError):  # The login tells of that.
        if os.stat(path).st_mode & stat.S_IROTH:
            yield Finding("imap", "note", f"Anyone on this host may read {path}.", f"Run `chmod 600 {path}`.")


def _users(settings: Settings, entry: Imap, database: Database) -> list[str]:
    mailboxes = Mailboxes.of(settings)
    users = [named_user(mailboxes, name) for name in (entry.users if entry.is_master else [entry.login])]
    with suppress(StoreError):  # Another check tells of that.
        rows = all_mailboxes(database).items() if entry.is_master else ()
        users += [user for user, row in rows if entry.name in row.stores and row.missing is None]
    return list(dict.fromkeys(users))[:_SAMPLES]


def _logins(settings: Settings, entry: Imap, users: list[str]) -> Iterator[Finding]:
    logins, no_junk = Logins(entry), []
    for user in users:
        try:
            with closing(logins.connect(user)) as connection:
                offers, folders = connection.capabilities, FolderList(connection, Roles(settings.folders))
        except OSError as error:
            whom = f" for {user}" if entry.is_master else ""
            cure = next(text for words, text in _CURES.items() if words in str(error.strerror))
            yield Finding("imap", "problem", f"{entry.name} cannot be watched{whom}: {error.strerror}.", cure)
            return
        no_junk += [user] * (folders.junk is None)
    push = next((name for name in ("NOTIFY", "IDLE") if name in offers and not settings.watching.poll), "")
    sight = f"tells of changes by {push}" if push else f"is polled every {entry.poll_seconds:g} s"
    yield Finding("imap", "ok", f"{entry.name} takes the login, and {sight}.")
    if not offers & {"MOVE", "UIDPLUS"}:
        text = f"{entry.url} has neither MOVE nor UIDPLUS, so filed spam stays in the Inbox as deleted mail."
        yield Finding("imap", "note", text, "It goes when a mail client next expunges the Inbox.")
    if no_junk and entry.is_master:
        cure = 'Give every user one (`spamd setup` prints the lines), or add its name to "folders.junk".'

        text = f"No folder is recognised as Junk: {some(no_junk)}."
        yield Finding("junk", "problem" if no_junk == users else "note", text, cure)
    elif no_junk:
        cure = 'One is made for the first spam. If you have one by another name, add that to "folders.junk".'
        yield Finding("junk", "note", f"No folder of {entry.login} is recognised as Junk.", cure)
