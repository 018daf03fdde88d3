"""What the commands and a running daemon cost: `python -m benchmarks.operating CORPUS`. It needs hyperfine.

`train` is timed beside `bogofilter -b`, and `filter` and `status` beside importing numpy. Then a daemon is
sent the whole corpus while a user drags its mistakes, is left idle, and is killed and started again.
"""

import json
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import psutil

from benchmarks.live_replay import as_sent
from spamd.replay.corpus import Corpus, open_corpus
from spamd.verdict import label
from tests.mailclient import Client
from tests.running import Daemon
from tests.servers import client as smtp

SPAMD = shlex.quote(str(Path(sys.executable).with_name("spamd")))


def _compare(folder: Path, runs: int, commands: dict[str, str], *options: str) -> None:
    """Each command's median, and its ratio to the first one's."""
    hyperfine = ["hyperfine", "--style=none", f"--runs={runs}", "--export-json=times.json", *options]
    subprocess.run([*hyperfine, *commands.values()], cwd=folder, check=True, stderr=subprocess.DEVNULL)
    results = json.loads((folder / "times.json").read_text())["results"]
    for name, it in zip(commands, results, strict=True):
        ratio, cpu = it["median"] / results[0]["median"], it["user"] + it["system"]
        click.echo(f"{name:<16}{it['median']:7.3f} s   {ratio:4.2f}x   {cpu:7.3f} s of CPU")


def _time_commands(folder: Path, corpus: Corpus, messages: int) -> None:
    for n, entry in enumerate(corpus.entries[:messages]):
        (folder / label(entry.spam)).mkdir(exist_ok=True)
        (folder / label(entry.spam) / f"{n:06}").write_bytes(corpus.read(entry.name))
    (folder / "message").write_bytes(corpus.read(corpus.entries[-1].name))
    training = {
        "bogofilter -b": "find ham -type f | bogofilter -d s -nb; find spam -type f | bogofilter -d s -sb",
        "spamd train": f"{SPAMD} train --state s --ham ham --spam spam",
    }
    _compare(folder, 3, training, "--prepare=rm -rf s && mkdir s")
    quick = {
        "import numpy": f"{shlex.quote(sys.executable)} -c 'import numpy'",
        "spamd status": f"{SPAMD} status --state s",
        "spamd filter": f"{SPAMD} filter --state s < message",
    }
    _compare(folder, 20, quick, "--warmup=2")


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
        memory = sum(each.memory_info().rss for each in [process, *process.children()])
        click.echo(
            f"After {len(corpus.entries):,} messages: {memory / 1e6:.0f} MB; {idle:.1f}% of a core when idle"
        )
        daemon.kill()
        began = time.monotonic()
        daemon.start().send(b"Subject: first\n\nafter the restart\n")
        click.echo(f"It takes mail {time.monotonic() - began:.2f} s after kill -9")


@click.command(help=__doc__)
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--trained", default=20_000, show_default=True, help="How many messages to train on; 0 for none."
)
@click.option("--sent", type=int, help="How many to send to the daemon. Unset, all.")
def main(corpus: Path, trained: int, sent: int | None) -> None:
    with open_corpus(corpus) as mail, tempfile.TemporaryDirectory() as folder:
        if trained:
            _time_commands(Path(folder), mail, trained)
        if sent != 0:
            _weigh_daemon(Path(folder), mail._replace(entries=mail.entries[:sent]))


if __name__ == "__main__":
    main()
