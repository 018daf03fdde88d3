"""`spamd undo`."""

import re
import time
from datetime import date, datetime, timedelta

import click

from spamd.cli.options import user_option, with_settings
from spamd.cli.users import find_user
from spamd.errors import SpamdError
from spamd.mail.printable import printable
from spamd.settings.root import Settings
from spamd.state.state import State
from spamd.state.undo import Undone, undo
from spamd.store.users import has_user
from spamd.verdict import label

_SPAN = re.compile(r"(\d+(?:\.\d+)?) *(s|sec|second|m|min|minute|h|hr|hour|d|day|w|week)s?(?: ago)?")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_DAYS_AGO = {"today": 0, "yesterday": 1}


def parse_time(text: str) -> float:
    text = text.strip().lower()
    if span := _SPAN.fullmatch(text):
        return time.time() - float(span[1]) * _SECONDS[span[2][0]]
    if re.fullmatch(r"(@\d+|\d{9,})(\.\d+)?", text):
        return float(text.lstrip("@"))
    if text in _DAYS_AGO:
        text = str(date.today() - timedelta(_DAYS_AGO[text]))
    try:
        return datetime.fromisoformat(text.upper()).timestamp()
    except ValueError:
        raise click.BadParameter(
            f'"{text}" is not a time such as 2h, 3d, yesterday or 2026-01-31T14:00'
        ) from None


@click.command("undo")
@user_option
@click.option("--since", required=True, metavar="TIME", help="Such as 2h, 3d, yesterday or 2026-01-31T14:00.")
@click.option("--dry-run", is_flag=True, help="List the lessons, and change nothing.")
@with_settings
def command(settings: Settings, user: str | None, since: str, dry_run: bool) -> None:
    """Take back what a user has taught since some time.

    The model becomes what it would have been without those lessons. No mail is moved. In a tree of
    mailboxes, leave out --user to take back what was trained without --user.
    """
    start, whose = parse_time(since), find_user(settings, user, exact=True)
    if start > time.time():
        raise click.BadParameter(f'"{since}" is in the future', param_hint="--since")
    with State.open(settings) as state:
        state.database.require()
        if user is not None and not has_user(state.database, whose):
            raise unknown_user(whose)
        undone = undo(state, whose, start, dry_run)
    if dry_run:
        for entry in undone.lessons:
            when = time.strftime("%F %T", time.localtime(entry.time))
            click.echo(f"{when}  {entry.kind:<12}  {label(entry.spam):<4}  {entry.identity.hex()}")
    report(undone, "Would take back" if dry_run else "Took back")


def unknown_user(user: str) -> SpamdError:
    return SpamdError(f'no mailbox, lesson or verdict of "{printable(user)}" is kept; check the name')


def report(undone: Undone, verb: str) -> None:
    taken, too_old = len(undone.lessons), len(undone.too_old)
    click.echo(f"{verb} {taken:,} lesson{'' if taken == 1 else 's'}.")
    if too_old:
        click.echo(f"Too old to take out of the shared model: {too_old:,}.")
