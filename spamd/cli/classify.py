"""`spamd classify`: a verdict for each message."""

import sys
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from functools import partial

import click
import msgspec

from spamd.cli.options import find_user, json_option, progress, user_option, with_settings
from spamd.filter.actions import shown
from spamd.filter.bulk import forked, read_batches
from spamd.filter.filter import Filter
from spamd.filter.plugins.waiting import complete
from spamd.mail.message import Message
from spamd.mail.paths import Found, Skipped, find_unopened, report_skipped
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

    PATH is a message, an mbox, a Maildir, a folder of messages, or - for standard input. What is not mail is
    skipped. The exit status is 0 whatever the verdicts.
    """
    user = find_user(settings, user)
    found = list(find_unopened(paths))
    skipped, judged = [], 0
    with State.open(settings) as state:
        state.database.close()  # The workers inherit the model, and must not share a connection.
        with forked(partial(_lines, state.filter, user, as_json, set(paths)), found) as lines:
            for line in lines if sys.stdout.isatty() else progress(lines, "Judging", len(found)):
                if isinstance(line, Skipped):
                    skipped.append(line)
                else:
                    judged += 1
                    sys.stdout.write(line)
    report_skipped(skipped, judged)


def _lines(
    filter: Filter, user: str, as_json: bool, named: Collection[str], found: Sequence[Found]
) -> list[str | Skipped]:
    lines: list[str | Skipped] = []
    names: deque[str] = deque()

    def messages() -> Iterator[Message]:
        for opened in (it for place in found for it in place.messages(bare_text=place.name in named)):
            if isinstance(opened, Skipped):
                lines.append(opened)
            else:
                names.append(printable(opened[0]))
                yield Message(opened[1])

    for documents in read_batches(messages(), filter):
        verdicts = complete(filter.verdicts([(document, user) for document in documents]))
        lines += [_line(names.popleft(), verdict, as_json) for verdict in verdicts]
    return lines


def _line(name: str, verdict: Verdict, as_json: bool) -> str:
    if as_json:
        told = {"path": name, "verdict": verdict.label, "score": verdict.score}
        return msgspec.json.encode(told).decode() + "\n"
    return f"{verdict.label:<4} {shown(verdict.score):>5} {name}\n"
