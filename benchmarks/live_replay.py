"""The real daemon, from an empty state and on default settings: `python -m benchmarks.live_replay CORPUS`.

Each message is sent over SMTP, found in the Maildir, and compared with what was sent. A misfiled one is
dragged as a client does it. Real mail is minutes apart, so the next is sent once the drag has been learned.

No day passes and nothing is read, so nothing is confirmed: the replay to compare it with is that of
`spamd evaluate --feedback mistakes`.
"""

import re
import tempfile
import time
from collections import Counter
from pathlib import Path

import click
import psutil
from tqdm import tqdm

from spamd.mail.header import header_end, header_start
from spamd.replay.corpus import open_corpus
from spamd.settings.root import Settings
from spamd.store import tallies
from spamd.store.database import Database
from tests.mailclient import Client
from tests.running import Daemon, eventually
from tests.servers import client as smtp

MOST_MISFILED = 0.01
MOST_IN_A_FLOOD = 450

_OURS = re.compile(rb"^X-Spam-(?:Status|Flag|Level)[ \t]*:.*\n(?:[ \t].*\n)*", re.IGNORECASE | re.MULTILINE)
_TRACE = re.compile(rb"Return-Path: <[^\n]*>\nReceived: [^\n]*\n\tby \S+ \(spamd-3lm\)[^\n]*\n\t[^\n]*\n")


def as_sent(raw: bytes) -> bytes:
    """A corpus's file as a mail server would send it."""
    return raw[header_start(raw) :].removesuffix(b"\n") + b"\n"


def corrections(database: Database) -> int:
    counts = tallies.gross(database)
    return counts["correction.ham"] + counts["correction.spam"]


def _essence(raw: bytes) -> bytes:
    raw = re.sub(rb"\r+\n", b"\n", raw)
    end = header_end(raw, 0)
    return _OURS.sub(b"", raw[:end]) + raw[end:]


@click.command(help=__doc__)
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@click.option("--messages", default=10_000, show_default=True)
@click.option("--wait/--no-wait", default=True, help="Whether to wait until each drag has been learned.")
def main(corpus: Path, messages: int, wait: bool) -> None:
    counts: Counter[str] = Counter()
    with (
        open_corpus(corpus) as mail,
        tempfile.TemporaryDirectory() as folder,
        Daemon(folder) as daemon,
        Database(Settings(state=str(daemon.state))) as database,
        smtp.Client(daemon.addresses["smtp"]) as sender,
    ):
        user, process = Client(daemon.maildir), psutil.Process(daemon.process.pid)
        cpu, began, entries = sum(process.cpu_times()[:2]), time.monotonic(), mail.entries[:messages]
        for entry in tqdm(entries, unit=" messages", disable=None, leave=False):
            raw = as_sent(mail.read(entry.name))
            counts["refused"] += sender.send(raw) != ["250"]
            (path,) = [*daemon.maildir.glob("new/*"), *daemon.maildir.glob(".Junk/new/*")]
            counts["changed"] += _essence(_TRACE.sub(b"", path.read_bytes(), 1)) != _essence(raw)
            path = user.flag(path, "")
            if (".Junk" in path.parts) != entry.spam:
                counts["spam missed" if entry.spam else "ham misfiled"] += 1
                user.move(user.flag(path, "S"), ".Junk" if entry.spam else "")
                if wait:
                    eventually(
                        lambda: corrections(database) == counts["spam missed"] + counts["ham misfiled"]
                    )
        seconds, cpu = time.monotonic() - began, sum(process.cpu_times()[:2]) - cpu
        misfiled = counts["spam missed"] + counts["ham misfiled"]
        eventually(lambda: corrections(database) == misfiled)
        stored = len(user.files()) + len(user.files(".Junk"))
    click.echo(f"{len(entries):,} sent in {seconds:.0f} s; {stored:,} stored, {counts['changed']} changed")
    click.echo(f"{misfiled} misfiled: {counts['ham misfiled']} ham, {counts['spam missed']} spam")
    click.echo(f"{1000 * cpu / len(entries):.2f} ms of CPU a message, with delivery, watching and learning")
    if (
        stored != len(entries)
        or counts["refused"]
        or counts["changed"]
        or misfiled > (MOST_MISFILED * len(entries) if wait else MOST_IN_A_FLOOD)
    ):
        raise click.ClickException("the replay failed")


if __name__ == "__main__":
    main()
