"""Whether undo leaves a trace: `python -m benchmarks.undoing CORPUS`.

Two states get the same training. At the daemon of one, a user drags good mail to Junk, and both are trained
further. After `spamd undo` and a restart, which rescans the mailbox, both judge the mail that follows.
"""

import tempfile
import time
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import click

from benchmarks.live_replay import corrections
from spamd.mail.identity import identity
from spamd.mail.message import Message
from spamd.replay.corpus import open_corpus
from spamd.settings.root import Settings
from spamd.state.state import State
from spamd.store import journal
from spamd.store.database import Database
from spamd.store.reports import reports
from tests.mailclient import Client
from tests.running import Daemon, eventually

Mail = Sequence[tuple[bytes, bool]]

MUST_AGREE = 0.999


class Result(NamedTuple):
    agreed_before: float
    agreed_after: float
    relearned: int
    seconds: float


def measure(
    folder: Path, earlier: Mail, dragged: Sequence[bytes], later: Mail, probes: Sequence[bytes]
) -> Result:
    harmed, spared = (Daemon(folder / name) for name in ("harmed", "spared"))

    def train(name: str, mail: Mail) -> None:
        sorted_mail = Client(folder / name)
        for raw, spam in mail:
            sorted_mail.append(raw, ".Junk" if spam else "")
        for daemon in (harmed, spared):
            daemon.command(
                "train",
                "--config",
                folder / "site.toml",
                "--state",
                daemon.state,
                "--ham",
                sorted_mail.maildir,
                "--spam",
                sorted_mail.maildir / ".Junk",
            )

    def agreement() -> float:
        pairs = zip(_verdicts(harmed, probes), _verdicts(spared, probes), strict=True)
        return sum(ours == theirs for ours, theirs in pairs) / len(probes)

    # In a tree, training without --user is the site's, which undoing a user leaves alone.
    (folder / "site.toml").write_text('maildir = "{user}"')
    train("earlier", earlier)
    user = Client(harmed.maildir)
    files = [user.append(raw, age=3 * 86400) for raw in dragged]
    with Database(Settings(state=str(harmed.state))) as database:

        def caught_up(since: float) -> None:
            eventually(lambda: any(it.caught_up and it.time > since for it in reports(database)), 600)

        began = time.time()
        with harmed:
            caught_up(began)
            for path in files:
                user.move(path, ".Junk")
            distinct = len({identity(Message(raw)) for raw in dragged})  # A corpus can have copies.
            eventually(lambda: corrections(database) == distinct, 600)
            train("later", later)
            before, undoing = agreement(), time.monotonic()
            harmed.command("undo", "--user", "default", "--since", f"@{began}")
            seconds = time.monotonic() - undoing
        for path in user.files(".Junk"):
            user.flag(path, "S")
        began = time.time()
        with harmed:
            caught_up(began)
        relearned = len(journal.find(database, user="default"))
    return Result(before, agreement(), relearned, seconds)


def _verdicts(daemon: Daemon, probes: Sequence[bytes]) -> list[bool]:
    with State.open(Settings(state=str(daemon.state))) as state:
        return [state.filter.judge(state.filter.read(Message(raw)), "default").spam for raw in probes]


@click.command(help=__doc__)
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@click.option("--drags", default=500, show_default=True)
@click.option("--earlier", default=5000, show_default=True, help="Messages trained before the drags.")
@click.option("--later", default=300, show_default=True, help="Messages trained between them and the undo.")
@click.option("--probes", default=2000, show_default=True)
def main(corpus: Path, drags: int, earlier: int, later: int, probes: int) -> None:
    with open_corpus(corpus) as source, tempfile.TemporaryDirectory() as folder:
        mail = ((source.read(entry.name), entry.spam) for entry in source.entries)
        first = list(islice(mail, earlier))
        dragged = list(islice((raw for raw, spam in mail if not spam), drags))
        result = measure(
            Path(folder), first, dragged, list(islice(mail, later)), [raw for raw, _ in islice(mail, probes)]
        )
    click.echo(
        f"Verdicts that agree: {result.agreed_before:.2%} before undo, {result.agreed_after:.2%} after"
    )
    click.echo(f"The undo took {result.seconds:.1f} s; a rescan learned {result.relearned} again")
    if result.agreed_after < MUST_AGREE or result.relearned:
        raise click.ClickException("the undo left a trace")


if __name__ == "__main__":
    main()
