"""`spamd classify`: a verdict for each message."""

import sys
from itertools import tee

import click
import msgspec

from spamd.cli.options import json_option, user_option, with_settings
from spamd.cli.progress import progress
from spamd.cli.users import find_user
from spamd.filter.actions import shown
from spamd.filter.bulk import read_batches
from spamd.filter.plugins.waiting import complete
from spamd.mail.paths import find_unopened
from spamd.mail.printable import printable
from spamd.settings.root import Settings
from spamd.state.state import State
from spamd.verdict import Verdict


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
    found = list(find_unopened(paths))
    with State.open(settings) as state:
        shown_found = found if sys.stdout.isatty() else progress(found, "Judging")
        to_read, to_name = tee(source for it in shown_found for source in it.sources())
        names = (printable(source.name) for source in to_name)
        for documents in read_batches((source.read() for source in to_read), state.filter):
            verdicts = complete(state.filter.verdicts([(document, user) for document in documents]))
            sys.stdout.writelines(_line(next(names), verdict, as_json) for verdict in verdicts)


def _line(name: str, verdict: Verdict, as_json: bool) -> str:
    if as_json:
        return (
            msgspec.json.encode({"path": name, "verdict": verdict.label, "score": verdict.score}).decode()
            + "\n"
        )
    return f"{verdict.label:<4} {shown(verdict.score):>5} {name}\n"
