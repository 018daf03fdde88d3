"""The user whom a command's `--user` stands for."""

from spamd.lesson import SITE
from spamd.mailstore.mailboxes import Mailboxes, named_user
from spamd.settings.root import Settings
from spamd.store.database import Database
from spamd.store.reports import REPORT_SECONDS, reports


def find_user(settings: Settings, given: str | None, exact: bool = False) -> str:
    """With no name, the only user, or else the whole site. `exact` is as in `named_user`."""
    mailboxes = Mailboxes.of(settings, () if settings.maildir or settings.imap else _last_watched(settings))
    return mailboxes.only_user or SITE if given is None else named_user(mailboxes, given, exact)


def _last_watched(settings: Settings) -> list[str]:
    """The daemon may have been given `--maildir`, which the other commands do not take."""
    with Database(settings) as database:
        found = sorted(reports(database), key=lambda report: -report.time)
    return [report.template for report in found if found[0].time - report.time < 3 * REPORT_SECONDS]
