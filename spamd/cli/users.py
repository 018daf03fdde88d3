"""The user whom a command's `--user` stands for."""

from spamd.lesson import SITE
from spamd.mailstore.mailboxes import ONLY_USER, Mailboxes, named_user
from spamd.settings.root import Settings
from spamd.store.database import Database
from spamd.store.reports import reports


def find_user(settings: Settings, given: str | None, exact: bool = False) -> str:
    """With no name, the single mailbox's user, or in a tree the whole site. `exact` is as in `named_user`."""
    mailboxes = Mailboxes(settings.maildir or _last_watched(settings))
    if given is None:
        return SITE if mailboxes.is_tree else ONLY_USER
    return named_user(mailboxes, given, exact)


def _last_watched(settings: Settings) -> str:
    """The daemon may have been given `--maildir`, which the other commands do not take."""
    with Database(settings) as database:
        latest = max(reports(database), key=lambda report: report.time, default=None)
    return latest.template if latest else ""
