"""The IMAP store on a private Dovecot with mdbox: `python -m benchmarks.imap COMMAND`, as root."""

import itertools
import random
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime

import click
import numpy as np
import psutil
from sqlalchemy import text

from benchmarks.dragging import is_spam
from benchmarks.live_replay import corrections
from spamd.settings.root import Settings
from spamd.store.database import Database
from spamd.store.reports import reports
from tests.imap.client import ImapClient
from tests.imap.servers import BARE, CONDSTORE, IDLE, ImapDovecot, Tap
from tests.mailbag import compose, ham, spam
from tests.running import ANY_PORT, Daemon, eventually
from tests.servers.private import open_folder

ADA = "ada@t.test"
OFFERS = {"all": "", "condstore": CONDSTORE, "idle": IDLE, "bare": BARE}
offers_option = click.option(
    "--offers", type=click.Choice(list(OFFERS)), default="all", help="The server's extensions."
)


@contextmanager
def dovecot(offers="all", **more):
    with open_folder() as folder, ImapDovecot(folder, offers=OFFERS[offers], **more) as server:
        yield server


@contextmanager
def watching(*entries, **settings):
    """A daemon that has caught up, and its database."""
    with (
        open_folder() as folder,
        Daemon(folder, imap=list(entries), listen="", spamc=ANY_PORT, **settings) as daemon,
        Database(Settings(state=str(daemon.state))) as database,
    ):
        caught_up(database, 0, len(entries))
        yield daemon, database


def caught_up(database, since, stores=1):
    def count():
        time.sleep(0.02)
        return sum(it.caught_up and not it.stopped and it.time > since for it in reports(database))

    eventually(lambda: count() == stores, 3600)


def fill(server, user, inbox, junk=40, read=True):
    """A user with so many old messages."""
    client, old = ImapClient(server.login(user)), datetime.fromtimestamp(time.time() - 3e5, UTC)
    for folder, make, count in (("", ham, inbox), (".Junk", spam, junk)):
        client.create(folder)
        for at in range(0, count, 1000):
            mail = (make(n).replace(b"\n", b"\r\n") for n in range(at, min(count, at + 1000)))
            flags = {"flags": ["\\Seen"]} if read else {}
            client.imap._cached_capabilities = (b"MULTIAPPEND", b"LITERAL+")  # Dovecot has them unsaid.
            client.imap.multiappend(client.name(folder), [{"msg": raw, "date": old} | flags for raw in mail])
    client.imap._cached_capabilities = None
    return client


def odd(n):
    """A message that is like no other, so that no drag but its own changes its verdict."""
    chance = random.Random(n)
    words = ["".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=7)) for _ in range(40)]
    return compose(" ".join(words), words[0], f"{words[1]}@{words[2]}.example", serial=10**6 + n)


def time_drags(daemon, client, user, count, pause):
    """Each drag is against the message's verdict, and comes at a random moment between two polls."""
    placed = [client.append(odd(n), ".Junk" * is_spam(daemon, odd(n), user), "S") for n in range(count)]
    time.sleep(3)
    seconds = []
    for n, stored in enumerate(placed):
        time.sleep(random.uniform(0, pause))
        before = is_spam(daemon, odd(n), user)
        if before == bool(stored.folder):
            began = time.perf_counter()
            client.move(stored, "" if before else ".Junk")
            eventually(lambda n=n, before=before: is_spam(daemon, odd(n), user) != before, 300)
            seconds.append(time.perf_counter() - began)
    return seconds


def show(name, seconds):
    p50, p99 = 1000 * np.percentile(seconds, [50, 99])
    click.echo(f"{name:<36}p50 {p50:6.0f} ms   p99 {p99:6.0f} ms   of {len(seconds)}")


@click.group(help=__doc__)
def main():
    pass


@main.command()
@offers_option
@click.option("--count", default=60, show_default=True)
@click.option("--inbox", default=1000, show_default=True, help="How many messages are there already.")
@click.option("--poll", type=float, help="Poll at this interval, and use neither NOTIFY nor IDLE.")
def latency(offers, count, inbox, poll):
    """Arrival to filed, and drag to changed verdict."""
    with dovecot(offers) as server:
        client, entry = fill(server, ADA, inbox), server.account(ADA, poll_seconds=poll or 1)
        with watching(entry, watching={"poll": bool(poll)}) as (daemon, _):
            seconds = []
            for n in range(41, 41 + count):
                time.sleep(random.uniform(0, 0.6))
                began = time.perf_counter()
                client.append(spam(n))
                eventually(lambda n=n: client.imap.folder_status("Junk", "MESSAGES")[b"MESSAGES"] == n)
                seconds.append(time.perf_counter() - began)
            show("Arrival to filed", seconds)
            show("Drag to changed verdict", time_drags(daemon, client, ADA, count, 0.6))


@main.command()
@offers_option
@click.option("--messages", default=100_000, show_default=True)
def restart(offers, messages):
    """The first start on a large account, a restart with nothing changed, and drags there."""
    with dovecot(offers) as server, Tap(server) as tap:
        client, began = fill(server, ADA, messages), time.time()
        with watching(server.account(ADA, url=tap.url)) as (daemon, database):
            memory = psutil.Process(daemon.process.pid).memory_info().rss / 1e6
            click.echo(
                f"First start: {time.time() - began:.0f} s, {tap.received / 1e6:.0f} MB fetched, "
                f"{memory:.0f} MB of memory"
            )
            for _ in range(3):
                daemon.stop()
                tap.sent.clear()
                began, received = time.time(), tap.received
                daemon.start()
                ready = time.time() - began
                caught_up(database, began)
                click.echo(
                    f"Restart: ready after {ready:.2f} s, and caught up after {time.time() - began:.2f} s; "
                    f"{tap.sent.count(b'BODY')} bodies asked for, {tap.received - received:,} bytes fetched"
                )
            show("Drag to changed verdict", time_drags(daemon, client, ADA, 10, 0.6))


@main.command()
@offers_option
@click.option("--users", default=500, show_default=True)
@click.option("--connections", default=50, show_default=True)
@click.option("--seconds", default=60, show_default=True)
@click.option("--tls", is_flag=True)
def idle(offers, users, connections, seconds, tls):
    """Memory and CPU time with a server's users, while nothing happens."""
    names = [f"u{n}" for n in range(users)]
    with dovecot(offers, users=names, tls=tls) as server:
        for name in names:
            fill(server, f"{name}@t.test", 3, 3).imap.logout()
        entry = server.master(users=[f"{name}@t.test" for name in names], connections=connections)
        entry |= {"url": f"imaps://127.0.0.1:{server.tls_port}", "ca_file": server.certificate} if tls else {}
        with watching(entry) as (daemon, _):
            time.sleep(15)
            process, most = psutil.Process(daemon.process.pid), 0
            before = sum(process.cpu_times()[:2])
            for _ in range(seconds):
                time.sleep(1)
                ports = [it.raddr.port for it in process.net_connections() if it.raddr]
                most = max(most, ports.count(server.tls_port or server.port))
            share = (sum(process.cpu_times()[:2]) - before) / seconds
            memory = sum(it.memory_info().rss for it in (process, *process.children(recursive=True))) / 1e6
            click.echo(f"{users} users: {memory:.0f} MB, {share:.1%} of a core, at most {most} connections")


@main.command()
@offers_option
@click.option("--drags", default=2000, show_default=True)
@click.option("--kills", default=10, show_default=True, help="Of the server, and as many of the daemon.")
def kills(offers, drags, kills):
    """Drags, and new spam to file, while the server and the daemon are killed with SIGKILL."""
    with dovecot(offers) as server:
        client = fill(server, ADA, 40)
        client.create(".Work")
        stored = [client.append(odd(n), ".Work", age=3e5) for n in range(drags)]
        # The server is killed between the user's commands, so that the client knows what it has done.
        victims = random.sample(["server", "daemon"] * kills, 2 * kills)
        moments = dict(zip(random.sample(range(drags), 2 * kills), victims, strict=True))
        arrivals = itertools.count(41)
        with watching(server.account(ADA, poll_seconds=0.05), watching={"poll": True}) as (daemon, database):
            for n, message in enumerate(stored):
                client.move(message, ".Junk")
                if n % 10 == 0 or n in moments:
                    client.append(spam(next(arrivals)))
                time.sleep(random.uniform(0, 0.1 if n in moments else 0.02))
                if moments.get(n) == "daemon":
                    daemon.kill()
                    daemon.start()
                elif n in moments:
                    server.kill()
                    client = ImapClient(server.__enter__().login(ADA))
            last = next(arrivals)
            with suppress(AssertionError):
                eventually(lambda: corrections(database) >= drags and len(client.files()) == 40, 120)
            time.sleep(3)
            sql = "SELECT count(*), count(DISTINCT identity) FROM lessons WHERE kind = 'correction'"
            ((lessons, distinct),) = database.select(text(sql))
        junk = [it.read_bytes() for it in client.files(".Junk")]
        found = Counter(junk + [it.read_bytes() for folder in ("", ".Work") for it in client.files(folder)])
        sent = {*map(odd, range(drags)), *map(ham, range(40)), *map(spam, [*range(40), *range(41, last)])}
        lost, doubled = len(sent - found.keys()), sum(found.values()) - len(found)
        click.echo(
            f"{drags:,} drags: {distinct:,} learned, {lessons - distinct} twice. {last - 41} new spam: "
            f"{len(junk) - drags - 40} filed. {lost} messages lost, {doubled} doubled"
        )
        if (lessons, distinct, lost, doubled) != (drags, drags, 0, 0):
            raise click.ClickException("not every drag was learned once, or mail was lost or doubled")


@main.command()
@click.option("--count", default=40, show_default=True)
def stall(count):
    """One account's drags: alone, and while the servers of three others answer nothing."""
    with dovecot() as server:
        for stalled in (0, 3):
            with ExitStack() as stack:
                user, taps = f"ada@{stalled}.test", [stack.enter_context(Tap(server)) for _ in range(stalled)]
                others = {f"bo@{n}.test": tap for n, tap in enumerate(taps)}
                client, clients = fill(server, user, 40), [fill(server, other, 40) for other in others]
                entries = [server.account(user), *(server.account(it, url=others[it].url) for it in others)]
                daemon, _ = stack.enter_context(watching(*entries))
                for other, tap in zip(clients, taps, strict=True):
                    # The stall begins in the middle of a scan.
                    tap.sent.clear()
                    threading.Thread(target=other.append, args=(spam(99),)).start()
                    while b"STATUS" not in tap.sent:
                        time.sleep(0.0005)
                    tap.flowing.clear()
                show(f"Drag, with {stalled} accounts stalled", time_drags(daemon, client, user, count, 0.6))


if __name__ == "__main__":
    main()
