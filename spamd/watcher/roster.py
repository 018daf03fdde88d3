"""Which mailboxes there are: giving new ones their row, and in time dropping the rows of those that went."""

import contextlib
from collections.abc import Collection

from spamd.feedback.policy import DAY
from spamd.store.ledger import Ledger, Mailbox, add_mailboxes, all_mailboxes
from spamd.store.records import drop_mailbox
from spamd.terms import channels
from spamd.watcher.visit import Site

MISSING_SECONDS = 30 * DAY
"""A mailbox that is back within this time of watching is the same mailbox."""


def register(site: Site, users: Collection[str], found: float, late: bool) -> dict[str, Mailbox]:
    """The rows of all users that have one, after the new ones among `users` have been given theirs."""
    database = site.state.database
    known, template = all_mailboxes(database), site.mailboxes.template
    new = {
        user: Mailbox(found, (template,), site.mailboxes.is_tree and (late or bool(known)))
        for user in users
        if user not in known
    }
    for user, mailbox in new.items():
        if Ledger(database, user).was_forgotten():
            silence(mailbox, new=True)
    if new:
        with database.transaction() as connection:
            add_mailboxes(connection, new)
    for user in users:
        if user in known and template not in known[user].templates:
            _found_elsewhere(site, user, found)
    return all_mailboxes(database)


def silence(mailbox: Mailbox, new: bool) -> None:
    """Have a mailbox recorded as it is, with nothing learned from it."""
    mailbox.resync = True
    if new:
        mailbox.taught_terms, mailbox.taught_sent = channels.VERSION, True


def _found_elsewhere(site: Site, user: str, found: float) -> None:
    """After a change of the setting `maildir`, the mail that is new to us is history, not a mass of drags."""
    with contextlib.suppress(OSError), site.visit(user) as visit, visit.saving():
        mailbox = visit.mailbox
        mailbox.templates += (site.mailboxes.template,)
        if not mailbox.resync:
            mailbox.found, mailbox.recorded, mailbox.taught_terms = found, False, 0


def note_missing(site: Site, user: str) -> None:
    ledger, now = Ledger(site.state.database, user), site.clock.now()
    with ledger.locked():
        mailbox = ledger.mailbox()
        with site.state.database.transaction() as connection:
            if mailbox and mailbox.missing is None:
                mailbox.missing = now
                ledger.save_mailbox(connection, mailbox)
            elif mailbox and mailbox.missing is not None and now - mailbox.missing > MISSING_SECONDS:
                drop_mailbox(connection, user)
