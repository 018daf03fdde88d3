"""How fast a drag takes, and what a mass of drags does to delivery: `python -m benchmarks.dragging CORPUS`.

Each Inbox holds as many messages as `--mass` says. First, single messages are dragged against their verdict
while a spamc client asks until that changes. Then mail is delivered at half the rate that one connection can
reach: alone, while a whole Inbox is dragged to Junk, and after the same was done with the daemon suspended,
so that the kernel's event queue overflowed.
"""

import itertools
import multiprocessing
import os
import signal
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import click
import numpy as np
import psutil

from benchmarks.live_replay import as_sent, corrections
from spamd.replay.corpus import open_corpus
from spamd.settings.root import Settings
from spamd.store.database import Database
from spamd.store.reports import reports
from tests.mailclient import Client
from tests.running import ANY_PORT, Daemon, eventually
from tests.servers import client as smtp

DAY = 86400


def is_spam(daemon: Daemon, raw: bytes, user: str) -> bool:
    with socket.create_connection(daemon.addresses["spamc"]) as link:
        link.sendall(
            b"CHECK SPAMC/1.5\r\nUser: %s\r\nContent-length: %d\r\n\r\n%s" % (user.encode(), len(raw), raw)
        )
        return b"Spam: True" in link.makefile("rb").read()


def time_drag(daemon: Daemon, client: Client, raw: bytes) -> float:
    """Seconds from a drag to the changed verdict."""
    user = client.maildir.name
    daemon.send(raw, f"{user}@t.test")
    (path,) = [*client.maildir.glob("new/*"), *client.maildir.glob(".Junk/new/*")]
    path, junked = client.flag(path, "S"), ".Junk" in path.parts
    time.sleep(0.1)
    began = time.perf_counter()
    client.move(path, "" if junked else ".Junk")
    eventually(lambda: is_spam(daemon, raw, user) != junked, 300)
    return time.perf_counter() - began


def _drag_all(client: Client) -> None:
    for path in client.files():
        client.move(path, ".Junk")


def _deliver(
    daemon: Daemon, mail: Iterator[bytes], interval: float, done: Callable[[int], bool]
) -> tuple[list[float], int]:
    """The latencies, and the daemon's greatest memory meanwhile."""
    latencies: list[float] = []
    process, memory = psutil.Process(daemon.process.pid), 0
    with smtp.Client(daemon.addresses["smtp"]) as sender:
        while len(latencies) % 50 or not done(len(latencies)):
            wire, began = smtp.on_the_wire(next(mail)), time.perf_counter()
            assert sender.begin("reader@t.test") + sender.data(wire) == ["250", "250"]
            latencies.append(time.perf_counter() - began)
            memory = max(memory, process.memory_info().rss)
            time.sleep(max(0, interval - latencies[-1]))
    return latencies, memory


def _line(name: str, seconds: list[float], more: str = "") -> None:
    p50, p99 = 1000 * np.percentile(seconds, [50, 99])
    click.echo(f"{name:<34}p50 {p50:6.1f} ms   p99 {p99:6.1f} ms   {more}")


@click.command(help=__doc__)
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@click.option("--singles", default=200, show_default=True, help="How many single drags to time.")
@click.option("--mass", default=20_000, show_default=True, help="How many messages to drag at once.")
@click.option(
    "--overflow/--no-overflow", default=True, help="Whether to do it again with the daemon suspended."
)
def main(corpus: Path, singles: int, mass: int, overflow: bool) -> None:
    ways = ("live", "suspended") if overflow else ("live",)
    with open_corpus(corpus) as source, tempfile.TemporaryDirectory() as folder:
        # The number keeps messages distinct where the corpus has copies, or is gone through again.
        numbered = enumerate(itertools.cycle(source.entries))
        mail = (b"Message-ID: <%d@t.test>\n%s" % (n, as_sent(source.read(e.name))) for n, e in numbered)
        clients = {name: Client(Path(folder, name)) for name in ("single", "live", "suspended", "reader")}
        for name in ways:
            for raw in itertools.islice(mail, mass):
                clients[name].append(raw, age=3 * DAY)
        for path in clients["live"].files():
            os.link(path, clients["single"].maildir / "cur" / f"{path.name}:2,")
        with (
            Daemon(Path(folder, ".daemon"), maildir=f"{folder}/{{user}}", spamc=ANY_PORT) as daemon,
            Database(Settings(state=str(daemon.state))) as database,
        ):
            eventually(lambda: any(report.caught_up for report in reports(database)), 6000)
            _line(
                "Drag to changed verdict",
                [time_drag(daemon, clients["single"], next(mail)) for _ in range(singles)],
            )
            interval = 2 * float(np.mean(_deliver(daemon, mail, 0, lambda n: n >= 600)[0]))
            usual, memory = _deliver(daemon, mail, interval, lambda n: n >= 3000)
            _line(f"Delivery, {1 / interval:.0f} a second", usual, f"{memory / 1e6:.0f} MB")
            for name in ways:
                wanted, began = corrections(database) + mass, time.monotonic()
                dragger = multiprocessing.get_context("fork").Process(target=_drag_all, args=(clients[name],))
                if name == "suspended":
                    daemon.process.send_signal(signal.SIGSTOP)
                dragger.start()
                if name == "suspended":
                    dragger.join()
                    daemon.process.send_signal(signal.SIGCONT)
                busy, memory = _deliver(
                    daemon, mail, interval, lambda _, n=wanted: corrections(database) >= n
                )
                seconds, ratio = time.monotonic() - began, np.percentile(busy, 99) / np.percentile(usual, 99)
                more = (
                    f"{memory / 1e6:.0f} MB   {ratio:.1f}x the usual p99; {mass / seconds:.0f} lessons and "
                    f"{len(busy) / seconds:.0f} deliveries a second"
                )
                _line(f"  with {mass:,} drags, {name}", busy, more)
                time.sleep(2)
                if corrections(database) != wanted:
                    raise click.ClickException("some drags were learned twice")


if __name__ == "__main__":
    main()
