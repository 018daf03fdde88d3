"""`spamd history`: past verdicts."""

import sys
import time
from collections.abc import Iterator
from contextlib import suppress

import click
import msgspec

from spamd.cli.options import find_user, json_option, with_settings
from spamd.cli.undo import parse_time
from spamd.filter.actions import shown
from spamd.settings.root import Settings
from spamd.store import search
from spamd.store.database import Database, StoreError
from spamd.store.verdicts import VerdictRow
from spamd.tickets.finding import Fate, PastVerdict, describe

_AT_ONCE = 2000


@click.command("history", short_help="List and search past verdicts.")
@click.option("--search", "text", default="", metavar="TEXT", help="Part of a sender, name, subject or id.")
@click.option("--user", metavar="USER", help="Only this user's mail: a name or an address.")
@click.option("--since", metavar="TIME", help="Such as 2h, 3d, yesterday or 2026-01-31T14:00.")
@click.option(
    "--limit",
    type=click.IntRange(0),
    metavar="N",
    help="How many; 0 for all.  [default: 50; with --json, all]",
)
@json_option
@with_settings
def command(
    settings: Settings, text: str, user: str | None, since: str | None, limit: int | None, as_json: bool
) -> None:
    """List past verdicts, newest first, with where each message now is and what its user did with it.

    TEXT is found in any letter case, in the sender, the display name, the subject, the verdict's id, the
    Message-ID and the queue id. Give a verdict's id to `spamd explain` or `spamd mend`.
    """
    whose = None if user is None else find_user(settings, user)
    query = search.Query(text, whose, 0.0 if since is None else parse_time(since))
    limit = (0 if as_json else 50) if limit is None else limit
    listed = 0
    with Database(settings) as database:
        with suppress(StoreError):  # A state that cannot be written to is searched without the index.
            while text and search.index_segment(database):
                pass
        for rows in _pages(database, query, limit):
            for it in describe(database, rows):
                click.echo(msgspec.json.encode(it).decode() if as_json else lines(it))
            listed += len(rows)
        if not listed and not as_json:
            database.require()
            days = settings.history.keep_days
            click.echo(f"No verdict was found. Senders and subjects are kept for {days:g} days.")


def _pages(database: Database, query: search.Query, limit: int) -> Iterator[list[VerdictRow]]:
    left = limit or sys.maxsize
    while left:
        size = min(left, _AT_ONCE)
        rows = search.find(database, query, size + 1)
        yield rows[:size]
        if len(rows) <= size:
            return
        left, last = left - size, rows[size - 1]
        query = msgspec.structs.replace(query, before=search.Position(last.time, last.seq))
    click.echo("Older verdicts are shown with --limit 0.", err=True)


def lines(it: PastVerdict) -> str:
    """A verdict in three lines: the verdict and its outcome, the sender, and the subject."""
    when = time.strftime("%F %T", time.localtime(it.time))
    fate = "; ".join(_outcome(outcome, it.user is None) for outcome in it.outcomes)
    head = f"{when}  {it.verdict:<4} {shown(it.score):>5}  {it.id}  {it.user or '(shared)'}  {fate}"
    sender = f"{it.name} <{it.sender}>" if it.name else it.sender
    return "\n".join([head.rstrip(), *(f"    {text}" for text in (sender, it.subject) if text)])


def _outcome(it: Fate, named: bool) -> str:
    return f"{it.user}: " * named + ", ".join(filter(None, [it.where, *it.did]))
