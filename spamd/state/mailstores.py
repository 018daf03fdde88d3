"""The mail stores that the settings name."""

from collections.abc import Callable

from spamd.filter.scanner import Judged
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


def _imap_store(state: State, entry: Imap) -> MailStore:
    from spamd.imap.store import ImapStore  # A site with only Maildirs is spared its memory.

    mailboxes, push = state.scanner.mailboxes, not state.settings.watching.poll
    if not entry.is_master:
        return ImapStore(entry, [named_user(mailboxes, entry.login)], push=push)
    listed = {named_user(mailboxes, name) for name in entry.users} - {*mailboxes.accounts}
    return ImapStore(entry, listed, _StoredUsers(state, entry.name), push)


class _StoredUsers:
    """Less the users who have an IMAP account of their own."""

    def __init__(self, state: State, store: str) -> None:
        self._state, self._store = state, store
        self._left_out = {None, *state.scanner.mailboxes.accounts}

    def known(self) -> list[str]:
        rows = all_mailboxes(self._state.database).items()
        return [user for user, row in rows if self._store in row.stores and user not in self._left_out]

    def judged(self, since: float) -> dict[str, int]:
        counts = verdicts.by_user(self._state.database, since).items()
        return {str(user): sum(count) for user, count in counts if user not in self._left_out}

    def observe(self, expect: Callable[[str], None]) -> None:
        def tell(judged: Judged) -> None:
            if judged.user not in self._left_out:
                expect(str(judged.user))

        self._state.scanner.observers.append(tell)
