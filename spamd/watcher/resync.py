"""Recording where all mail now is, without learning from it: for after mail is restored from a backup."""

import time
from collections.abc import Callable, Iterable

from spamd.maildir.tree import find_users
from spamd.state.state import State
from spamd.store.ledger import Ledger, Mailbox, all_mailboxes
from spamd.store.reports import reports
from spamd.watcher.reconcile import Reconciler
from spamd.watcher.roster import silence
from spamd.watcher.visit import Site


def resync(state: State, progress: Callable[[list[str]], Iterable[str]] = iter) -> tuple[int, list[str]]:
    """Returns how many mailboxes were recorded, and the users whose mail could not be read.

    Those stay marked, and the watcher records them in the same way once it can read them.
    """
    site, database = Site(state), state.database
    if not site.mailboxes.template:
        return 0, []
    try:
        users = find_users(site.mailboxes)
    except OSError:
        users = []
    database.open(create=True)
    site.clock.catch_up(max((report.clock for report in reports(database)), default=0.0))
    everyone = sorted({*users, *all_mailboxes(database)})
    for user in everyone:
        ledger = Ledger(database, user)
        with ledger.locked():
            mailbox = (known := ledger.mailbox()) or Mailbox(time.time())
            mailbox.templates = tuple({*mailbox.templates, site.mailboxes.template})
            silence(mailbox, new=not known)
            with database.transaction() as connection:
                ledger.save_mailbox(connection, mailbox)
    unread = []
    for user in progress(everyone):
        try:
            for _ in Reconciler(site).scan(user, watched=False):
                pass
        except OSError:
            unread.append(user)
    return len(everyone) - len(unread), unread
