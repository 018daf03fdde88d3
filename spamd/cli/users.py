"""The user whom a command's `--user` stands for."""

from spamd.errors import SpamdError
from spamd.lesson import SITE
from spamd.mail.printable import printable
from spamd.maildir.mailboxes import Mailboxes
from spamd.settings.root import Settings
from spamd.store.database import Database
from spamd.store.reports import reports


def find_user(settings: Settings, given: str | None) -> str:
    """With no name, the single mailbox's user, or in a tree the whole site."""
    mailboxes = Mailboxes(settings.maildir or _tree_last_watched(settings))
    if given is None and mailboxes.is_tree:
        return SITE
    if (user := mailboxes.user_for(given)) is None:
        raise SpamdError(f'"{printable(given or "")}" names no user of {mailboxes.template}')
    return user


def _tree_last_watched(settings: Settings) -> str:
    """The daemon may have been given `--maildir`, which the other commands do not take."""
    with Database(settings) as database:
        latest = max(reports(database), key=lambda report: report.time, default=None)
    return latest.template if latest else ""
