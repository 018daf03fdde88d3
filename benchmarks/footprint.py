"""What a daemon weighs after a whole corpus: `python -m benchmarks.footprint CORPUS`.

It is sent the corpus while a user drags its mistakes, is left idle, and is killed and started again.
The memory is all that the daemon has resident, and what its child processes do not share with another.
"""

import tempfile
import time
from pathlib import Path

import click
import psutil

from benchmarks.live_replay import as_sent
from spamd.replay.corpus import Corpus, open_corpus
from tests.mailclient import Client
from tests.running import Daemon
from tests.servers import client as smtp


def _weigh_daemon(folder: Path, corpus: Corpus) -> None:
    with Daemon(folder) as daemon, smtp.Client(daemon.addresses["smtp"]) as sender:
        user, process = Client(daemon.maildir), psutil.Process(daemon.process.pid)
        for entry in corpus.entries:
            assert sender.send(as_sent(corpus.read(entry.name))) == ["250"]
            (path,) = [*daemon.maildir.glob("new/*"), *daemon.maildir.glob(".Junk/new/*")]
            path = user.flag(path, "S")
            if (".Junk" in path.parts) != entry.spam:
                user.move(path, ".Junk" if entry.spam else "")
        while process.cpu_percent(5) > 5:
            pass
        idle = process.cpu_percent(20)
        own = process.memory_info().rss / 1e6
        parsers = sum(it.memory_full_info().uss for it in process.children()) / 1e6
        count = len(corpus.entries)
        click.echo(f"After {count:,} messages: {own + parsers:.0f} MB, with {parsers:.0f} for the parsers")
        click.echo(f"Idle, it takes {idle:.1f}% of a core")
        daemon.kill()
        began = time.monotonic()
        daemon.start().send(b"Subject: first\n\nafter the restart\n")
        click.echo(f"It takes mail {time.monotonic() - began:.2f} s after kill -9")


@click.command(help=__doc__)
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@click.option("--messages", type=int, help="Use only the first so many.")
def main(corpus: Path, messages: int | None) -> None:
    with open_corpus(corpus) as mail, tempfile.TemporaryDirectory() as folder:
        _weigh_daemon(Path(folder), mail._replace(entries=mail.entries[:messages]))


if __name__ == "__main__":
    main()
