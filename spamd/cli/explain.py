"""`spamd explain`: why a message got its verdict."""

import click
import msgspec

from spamd.cli.options import json_option, user_option, with_settings
from spamd.cli.users import find_user
from spamd.mail.message import Message
from spamd.mail.paths import find_messages
from spamd.mail.printable import printable
from spamd.settings.root import Settings
from spamd.state.state import State
from spamd.verdict import REQUIRED


@click.command("explain", short_help="Show what weighed most in a verdict.")
@click.argument("path")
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
def command(settings: Settings, path: str, most: int, user: str | None, as_json: bool) -> None:
    """Show the verdict on a message, and the words, links and headers that weighed most each way.

    Points above 0 speak for spam, and all of them add up to the score. PATH is as for classify.
    """
    user = find_user(settings, user)
    with State.open(settings) as state:
        for source in find_messages([path]):
            explanation = state.filter.explain(state.filter.read(Message(source.read())), user, most)
            verdict, name = explanation.verdict, printable(source.name)
            if as_json:
                told = {
                    "path": name,
                    "verdict": verdict.label,
                    "score": verdict.score,
                    "clues": explanation.clues,
                }
                click.echo(msgspec.json.encode(told).decode())
                continue
            click.echo(f"{name}: {verdict.label}, score {verdict.score:.2f} (spam from {REQUIRED})")
            for clue in explanation.clues:
                click.echo(f"{clue.points:+8.2f}  {clue.kind:<10}  {printable(clue.text, 80)}")
