"""The mail stores that the settings name."""

from spamd.maildir.store import MaildirStore
from spamd.mailstore.store import MailStore
from spamd.state.state import State


def mail_stores(state: State) -> list[MailStore]:
    mailboxes = state.scanner.mailboxes
    return [MaildirStore(mailboxes, lambda: state.settings.watching)] if mailboxes.template else []
