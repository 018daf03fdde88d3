"""The mail stores that the settings name."""

from spamd.imap.store import ImapStore
from spamd.maildir.store import MaildirStore
from spamd.mailstore.mailboxes import named_user
from spamd.mailstore.store import MailStore
from spamd.settings.imap import Imap
from spamd.state.state import State
from spamd.store import verdicts
from spamd.store.mailboxes import all_mailboxes


def mail_stores(state: State) -> list[MailStore]:
    settings, mailboxes = state.settings, state.scanner.mailboxes
    stores: list[MailStore] = [_imap_store(state, entry) for entry in settings.imap]
    if mailboxes.watches_maildir:
        stores.append(MaildirStore(mailboxes, lambda: state.settings.watching))
    return stores


def _imap_store(state: State, entry: Imap) -> ImapStore:
    mailboxes, push = state.scanner.mailboxes, not state.settings.watching.poll
    if not entry.is_master:
        return ImapStore(entry, [named_user(mailboxes, entry.login)], push=push)
    accounts = set(mailboxes.accounts)

    def known() -> set[str]:
        rows = all_mailboxes(state.database).items()
        return {user for user, row in rows if entry.name in row.stores} - accounts

    def judged(since: float) -> dict[str, int]:
        counts = verdicts.by_user(state.database, since).items()
        return {user: sum(count) for user, count in counts if user and user not in accounts}

    store = ImapStore(
        entry, {named_user(mailboxes, it) for it in entry.users} - accounts, known, judged, push
    )
    state.scanner.observers.append(
        lambda it: store.expect(it.user) if it.user and it.user not in accounts else None
    )
    return store
