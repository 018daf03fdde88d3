"""What commands share: their options, the user whom `--user` stands for, and the progress bar."""

import functools
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

from spamd.lesson import SITE
from spamd.mailstore.mailboxes import Mailboxes, named_user
from spamd.settings.loading import load
from spamd.settings.root import Settings
from spamd.store.database import Database
from spamd.store.reports import REPORT_SECONDS, reports

config_option = click.option(
    "--config", type=click.Path(path_type=Path), metavar="FILE", help="The settings file."
)
state_option = click.option("--state", metavar="DIR", help="The folder for the state.")
user_option = click.option("--user", metavar="USER", help="Act for this user: a name or an address.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def with_settings(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command `--config` and `--state`, and pass it the settings as its first argument."""

    @config_option
    @state_option
    @functools.wraps(command)
    def run(config: Path | None, state: str | None, **options: Any) -> Any:
        return command(load(config, {"state": state}), **options)

    return run


def find_user(settings: Settings, given: str | None, exact: bool = False) -> str:
    """With no name, the only user, or else the whole site. `exact` is as in `named_user`."""
    mailboxes = Mailboxes.of(settings, () if settings.maildir or settings.imap else _last_watched(settings))
    return mailboxes.only_user or SITE if given is None else named_user(mailboxes, given, exact)


def _last_watched(settings: Settings) -> list[str]:
    """The daemon may have been given `--maildir`, which the other commands do not take."""
    with Database(settings) as database:
        found = sorted(reports(database), key=lambda report: -report.time)
    return [report.template for report in found if found[0].time - report.time < 3 * REPORT_SECONDS]


def progress[T](
    items: Iterable[T], doing: str = "", total: int | None = None, unit: str = "messages"
) -> Iterable[T]:
    if not sys.stderr.isatty():
        return items
    from tqdm import tqdm  # Slow to import.

    return tqdm(items, doing, total, leave=False, unit=f" {unit}", delay=0.3)


mailbox_progress = functools.partial(progress, unit="mailboxes")
