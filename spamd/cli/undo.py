"""`spamd undo`."""

import re
import time
from datetime import date, datetime, timedelta

import click

from spamd.cli.options import find_user, user_option, with_settings
from spamd.errors import SpamdError
from spamd.mail.printable import printable
from spamd.settings.root import Settings
from spamd.state.state import State
from spamd.state.undo import Undone, confirm, redo, undo
from spamd.store import undos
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
@click.option("--since", metavar="TIME", help="Such as 2h, 3d, yesterday or 2026-01-31T14:00.")
@click.option("--dry-run", is_flag=True, help="List the lessons, and change nothing.")
@click.option("--confirm", "token", metavar="TOKEN", help="Take back exactly what a dry run listed.")
@click.option("--list", "listing", is_flag=True, help="List the undos that can be taken back.")
@click.option("--redo", "undo_id", metavar="ID", help="Take back an undo.")
@with_settings
def command(
    settings: Settings,
    user: str | None,
    since: str | None,
    dry_run: bool,
    token: str | None,
    listing: bool,
    undo_id: str | None,
) -> None:
    """Take back what a user has taught since some time.

    The model becomes what it would have been without those lessons. No mail is moved. In a tree of
    mailboxes, leave out --user to take back what was trained without --user.
    """
    if sum(map(bool, (since, token, listing, undo_id))) != 1 or (dry_run and not since):
        raise click.UsageError("give one of --since TIME [--dry-run], --confirm TOKEN, --list and --redo ID")
    start, whose = parse_time(since) if since else 0, find_user(settings, user, exact=True)
    if start > time.time():
        raise click.BadParameter(f'"{since}" is in the future', param_hint="--since")
    with State.open(settings) as state:
        state.database.require()
        if user is not None and not has_user(state.database, whose):
            raise unknown_user(whose)
        if listing:
            for it in undos.listed(state.database):
                if user is None or it.user == whose:
                    click.echo(
                        f"{_when(it.time)}  {it.id}  {printable(it.user) or '-'}  {_lessons(it.lessons)}"
                    )
            return
        if undo_id:
            click.echo(f"Put back {_lessons(len(redo(state, undo_id)))}.")
            return
        undone = confirm(state, whose, token) if token else undo(state, whose, start, dry_run)
    for row in undone.lessons if dry_run else ():
        facts = f"{_when(row.time)}  {row.kind:<12}  {label(row.spam):<4}  {row.identity.hex()}"
        click.echo(f"{facts}  {printable(row.subject)}".rstrip())
    report(undone, "Would take back" if dry_run else "Took back")
    if dry_run and undone.lessons:
        click.echo(
            f"To take back exactly these, give --confirm {undone.token} in place of --since and --dry-run.",
            err=True,
        )
    elif undone.id:
        click.echo(f"To put them back: spamd undo --redo {undone.id}", err=True)


def unknown_user(user: str) -> SpamdError:
    return SpamdError(f'no mailbox, lesson or verdict of "{printable(user)}" is kept; check the name')


def report(undone: Undone, verb: str) -> None:
    click.echo(f"{verb} {_lessons(len(undone.lessons))}.")
    if too_old := len(undone.too_old):
        click.echo(f"Too old to take out of the shared model: {too_old:,}.")


def _lessons(count: int) -> str:
    return f"{count:,} lesson{'' if count == 1 else 's'}"


def _when(moment: float) -> str:
    return time.strftime("%F %T", time.localtime(moment))
