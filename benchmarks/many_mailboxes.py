"""A large site: `python -m benchmarks.many_mailboxes CORPUS`. It needs about 1 GB of disk, and takes minutes.

The users' stored messages are hard links to some of the corpus's, all different within a mailbox, so reading
them is not slowed by the disk. The daemon records them all, is restarted, and is then left idle.
"""

import os
import tempfile
import time
from pathlib import Path

import click
import psutil
from tqdm import tqdm

from benchmarks.dragging import time_drag
from benchmarks.live_replay import as_sent
from spamd.replay.corpus import Corpus, open_corpus
from spamd.settings.root import Settings
from spamd.store.database import Database
from spamd.store.reports import reports
from tests.mailclient import Client
from tests.running import ANY_PORT, Daemon, eventually

GOOD = ("", ".Archive", ".Sent", ".Trash", *(f".Project{n}" for n in range(15)))
_DISTINCT = 20_000


def _build(folder: Path, source: Corpus, users: int, each: int) -> None:
    pool, entries = Client(folder / "pool"), source.entries[: max(min(_DISTINCT, users * each), each)]
    paths = [pool.append(as_sent(source.read(e.name)), age=86400 * 3 + n) for n, e in enumerate(entries)]
    for user in tqdm(range(users), unit=" mailboxes", disable=None, leave=False):
        maildir = Client(folder / f"mail/user{user}", (*GOOD, ".Junk")).maildir
        for n in range(user * each, (user + 1) * each):
            place = ".Junk" if entries[n % len(paths)].spam and n % 4 == 0 else GOOD[n % len(GOOD) * (n % 2)]
            os.link(
                paths[n % len(paths)],
                f"{maildir}/{place}/cur/{1_700_000_000 + n}.M{n}P1.mail.t.test,S=6000:2,S",
            )


def _catch_up(daemon: Daemon, name: str) -> None:
    """Start the daemon, and wait until it has compared every mailbox with its records."""
    began = time.time()
    daemon.start()
    daemon.send(b"Subject: first\n\nafter %s\n" % name.encode(), "user0@t.test")
    takes_mail = time.time() - began
    with Database(Settings(state=str(daemon.state))) as database:
        eventually(
            lambda: time.sleep(0.2) or any(r.caught_up and r.time > began for r in reports(database)), 36000
        )
        (report,) = reports(database)
    click.echo(f"{name}: takes mail in {takes_mail:.1f} s, has caught up in {time.time() - began:.0f} s")
    click.echo(f"  {report.mailboxes:,} mailboxes, {report.polled:,} polled; {_memory(daemon)}")


def _memory(daemon: Daemon) -> str:
    status = dict(
        line.split(":", 1) for line in Path(f"/proc/{daemon.process.pid}/status").read_text().splitlines()
    )
    now, peak = (int(status[name].split()[0]) * 1024 / 1e6 for name in ("VmRSS", "VmHWM"))
    return f"{now:.0f} MB, at most {peak:.0f} MB"


@click.command(help=__doc__)
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@click.option("--users", default=1000, show_default=True)
@click.option("--each", default=1000, show_default=True, help="Stored messages for each user.")
@click.option("--idle", default=60, show_default=True, help="Seconds over which idle CPU is measured.")
def main(corpus: Path, users: int, each: int, idle: int) -> None:
    with open_corpus(corpus) as source, tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _build(folder, source, users, each)
        daemon = Daemon(folder / "daemon", maildir=folder / "mail/{user}", spamc=ANY_PORT)
        try:
            _catch_up(daemon, "First start")
            daemon.stop()
            _catch_up(daemon, "Restart")
            process = psutil.Process(daemon.process.pid)
            process.cpu_percent()
            time.sleep(idle)
            click.echo(f"Idle: {process.cpu_percent():.2f}% of a core; {_memory(daemon)}")
            seconds = time_drag(
                daemon,
                Client(folder / f"mail/user{users - 1}"),
                as_sent(source.read(source.entries[-1].name)),
            )
            size = sum(path.stat().st_size for path in daemon.state.iterdir())
            click.echo(f"A drag takes {1000 * seconds:.0f} ms; the state has {size / 1e6:.0f} MB")
        finally:
            daemon.stop()


if __name__ == "__main__":
    main()
