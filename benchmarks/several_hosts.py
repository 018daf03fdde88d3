"""Three daemons on one private PostgreSQL: `python -m benchmarks.several_hosts`.

Two deliver into one mailbox and watch it; the third only judges. Single drags are timed until every
verdict has changed. Then mail is sent and dragged while each daemon is killed and PostgreSQL crashes.
"""

import itertools
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click
from sqlalchemy import text

from benchmarks.dragging import is_spam
from benchmarks.live_replay import corrections
from spamd.settings.root import Settings
from spamd.store.database import Database
from tests import mailbag
from tests.mailclient import Client
from tests.running import ANY_PORT, Daemon, eventually
from tests.store.databases import Postgres

MUST_SPREAD_SECONDS = 2


class Hosts:
    def __init__(self, postgres: Postgres, database: Database, daemons: list[Daemon]) -> None:
        self.postgres = postgres
        self.database = database
        self.daemons = daemons
        self.user = Client(daemons[0].maildir)
        self.sent = 0
        self.dragged = 0

    def send(self, daemon: Daemon) -> bytes:
        """A message unlike any other."""
        self.sent += 1
        words = random.Random(self.sent).randbytes(400).hex(" ", 4)
        raw = mailbag.compose(words, words[:30], f"{words[:8]}@{words[9:17]}.test", serial=self.sent)
        daemon.send(raw)
        return raw

    def drag(self, raw: bytes) -> bool:
        """Move a message against its verdict, once a watcher has seen it. Returns whether to Junk."""
        eventually(lambda: self.database.select(text("SELECT count(*) FROM records"))[0][0] >= self.sent)
        return self.move(raw)

    def move(self, raw: bytes) -> bool:
        mark = raw.rsplit(b"\n", 2)[1][:60]
        (path,) = [it for it in (*self.user.files(), *self.user.files(".Junk")) if mark in it.read_bytes()]
        to_junk = ".Junk" not in path.parts
        self.user.move(path, ".Junk" if to_junk else "")
        self.dragged += 1
        return to_junk

    def time_drag(self) -> float:
        """Seconds until the verdict of all has changed."""
        raw = self.send(self.daemons[self.sent % 2])
        to_junk, began = self.drag(raw), time.monotonic()
        eventually(lambda: all(is_spam(daemon, raw, "a") == to_junk for daemon in self.daemons))
        return time.monotonic() - began

    def suffer(self, harm: Callable[[], None], mend: Callable[[], object], messages: int) -> None:
        """Drag just before a failure; during it, drag and send through the daemons that are up."""
        waiting = [self.send(self.daemons[n % 2]) for n in range(2 * messages)]
        for raw in waiting[:messages]:
            self.drag(raw)
        harm()
        up = [daemon for daemon in self.daemons[:2] if daemon.process.poll() is None]
        for raw, daemon in zip(waiting[messages:], itertools.cycle(up)):
            self.move(raw)
            self.send(daemon)
        mend()

    def check(self) -> None:
        """Every message is there, every drag has been learned once, and the models are the same."""
        eventually(lambda: corrections(self.database) >= self.dragged, 120, "some drags were lost")
        eventually(lambda: len({self._scores(daemon) for daemon in self.daemons}) == 1, 30, "scores differ")
        assert corrections(self.database) == self.dragged, "some drags were learned twice"
        assert len(self.user.files()) + len(self.user.files(".Junk")) == self.sent, "mail was lost"

    def _scores(self, daemon: Daemon) -> tuple[float, ...]:
        """Unrounded, as the daemon itself recorded them."""
        began, probes = time.time(), [mailbag.ham(1), mailbag.spam(1), mailbag.compose("0a1b 2c3d " * 99)]
        for raw in probes:
            is_spam(daemon, raw, "a")
        sql = text("SELECT score FROM verdicts WHERE way = 'spamc' AND time >= :began ORDER BY time")
        eventually(lambda: len(self.database.select(sql, began=began)) == len(probes))
        return tuple(score for (score,) in self.database.select(sql, began=began))


@contextmanager
def three_hosts(folder: Path) -> Iterator[Hosts]:
    with ExitStack() as stack:
        postgres = stack.enter_context(Postgres())
        url = postgres.new_database()
        places = [{"maildir": folder / "Maildir"}, {"maildir": folder / "Maildir"}, {"listen": ""}]
        daemons = [
            Daemon(folder / f"host{n}", database=url, spamc=ANY_PORT, **it) for n, it in enumerate(places)
        ]
        for daemon in daemons:
            stack.enter_context(daemon)
        yield Hosts(postgres, stack.enter_context(Database(Settings(database=url))), daemons)


def crash_postgres(hosts: Hosts, messages: int) -> None:
    hosts.suffer(hosts.postgres.crash, hosts.postgres.start, messages)
    hosts.database.close()


@click.command(help=__doc__)
@click.option("--drags", default=100, show_default=True, help="How many single drags to time.")
@click.option("--rounds", default=3, show_default=True, help="How often each part fails.")
def main(drags: int, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder, three_hosts(Path(folder)) as hosts:
        seconds = sorted(hosts.time_drag() for _ in range(drags))
        click.echo(f"A drag reaches all three in {seconds[drags // 2]:.3f} s; at worst {seconds[-1]:.3f} s")
        for _ in range(rounds):
            for daemon in hosts.daemons:
                hosts.suffer(daemon.kill, daemon.start, 10)
            crash_postgres(hosts, 10)
        hosts.check()
        click.echo(
            f"{hosts.sent} messages stored and {hosts.dragged} drags learned, each once; scores identical"
        )
    if seconds[-1] > MUST_SPREAD_SECONDS:
        raise click.ClickException("a drag took too long")


if __name__ == "__main__":
    main()
