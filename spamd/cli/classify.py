"""`spamd classify`: a verdict for each message."""

import sys

import click
import msgspec

from spamd.cli.options import json_option, user_option, with_settings
from spamd.cli.progress import progress
from spamd.cli.users import find_user
from spamd.filter.ruling import shown
from spamd.filter.state import State
from spamd.mail.message import Message
from spamd.mail.paths import find_messages
from spamd.mail.printable import printable
from spamd.settings.root import Settings


@click.command("classify", short_help="Judge messages, and print a line for each.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@user_option
@json_option
@with_settings
def command(settings: Settings, paths: tuple[str, ...], user: str | None, as_json: bool) -> None:
    """Print the verdict, the score and the path of each message. Nothing is learned or changed.

    PATH is a message, an mbox, a Maildir, a folder of messages, or - for standard input.
    The exit status is 0 whatever the verdicts.
    """
    user = find_user(settings, user)
    sources = list(find_messages(paths))
    with State.open(settings) as state:
        filter = state.filter
        for source in sources if sys.stdout.isatty() else progress(sources, "Judging"):
            verdict = filter.judge(filter.read(Message(source.read())), user)
            name = printable(source.name)
            if as_json:
                line = msgspec.json.encode({"path": name, "verdict": verdict.label, "score": verdict.score})
                print(line.decode())
            else:
                print(f"{verdict.label:<4} {shown(verdict.score):>5} {name}")
