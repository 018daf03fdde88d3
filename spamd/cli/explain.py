"""`spamd explain`: why a message got its verdict, and what it would get now."""

import os
from collections.abc import Iterator, Sequence

import click
import msgspec

from spamd.cli.history import lines
from spamd.cli.options import find_user, json_option, user_option, with_settings
from spamd.errors import SpamdError
from spamd.filter.explanation import Clue
from spamd.mail.paths import find_messages
from spamd.mail.printable import printable
from spamd.settings.root import Settings
from spamd.state.state import State
from spamd.store import search
from spamd.tickets.explaining import ThenAndNow, explain_message, explain_verdict
from spamd.verdict import REQUIRED


@click.command("explain", short_help="Show what weighed most in a verdict, then and now.")
@click.argument("given", metavar="PATH|ID")
@click.option(
    "--most",
    type=click.IntRange(0),
    default=8,
    show_default=True,
    metavar="N",
    help="Clues to show each way.",
)
@user_option
@json_option
@with_settings
def command(settings: Settings, given: str, most: int, user: str | None, as_json: bool) -> None:
    """Show the verdict on a message, and the words, links and headers that weighed most each way.

    If the history has the message, the verdict that it got on arrival is shown too. Points above 0 speak for
    spam, and all of them add up to the score. PATH is as for classify, and ID as for mend.
    """
    whose = find_user(settings, user)
    with State.open(settings) as state:
        if given == "-" or os.path.lexists(given):
            told = (
                (it.name, explain_message(state, it.read(), whose, most)) for it in find_messages([given])
            )
        elif search.by_id(state.database, given):
            told = (it for it in [(given, explain_verdict(state, given, user and whose, most))])
        else:
            raise SpamdError(f"{printable(given)}: no such file, and no verdict with this id is kept")
        for name, account in told:
            if as_json:
                click.echo(msgspec.json.encode({"path": printable(name)} | account.as_json()).decode())
            else:
                click.echo("\n".join(_lines(printable(name), account)))


def _lines(name: str, account: ThenAndNow) -> Iterator[str]:
    then, now = account.then, account.now
    if then:
        yield f"Then: {lines(then)}"
        yield from _clues(then.clues)
        if all(it.kind == "rule" for it in then.clues):
            yield f"Its clues are not kept. Its rules: {', '.join(then.reasons) or 'none'}."
        yield from then.notes
        yield ""
    if now:
        heading, verdict = f"Now: {name}" if then else name, now.verdict
        yield f"{heading}: {verdict.label}, score {verdict.score:.2f} (spam from {REQUIRED})"
        yield from _clues(now.clues)
    else:
        yield f"Now: not known, since {account.note}."


def _clues(clues: Sequence[Clue]) -> Iterator[str]:
    return (f"{it.points:+8.2f}  {it.kind:<10}  {printable(it.text, 80)}" for it in clues)
