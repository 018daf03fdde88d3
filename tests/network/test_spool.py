"""The memory budget: what is past it waits on disk or is deferred, and all of it is given back."""

import asyncio
import errno
import os
import random
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from spamd import troubles
from spamd.milter.listener import MilterListener
from spamd.milter.packets import packet
from spamd.network import spool
from spamd.network.spool import Budget, NoRoomError, Spool, budget
from spamd.settings.network import Network
from spamd.settings.root import Settings
from spamd.smtp.listener import SmtpListener
from spamd.spamc.listener import SpamcListener
from tests import mailbag
from tests.milter.test_listener import NEW, Mta, transaction
from tests.running import eventually
from tests.servers.client import Client, crlf, on_the_wire
from tests.servers.listening import Listening, connect
from tests.servers.proxying import proxy, scanner, untagged
from tests.servers.sink import Sink

MIB = 1 << 20
SETTINGS = Settings(network=Network(memory_mb=16))
LARGE = mailbag.ham(1) + (b"QUJD" * 250 + b"\n") * 2000
SPAMC = b"PROCESS SPAMC/1.5\r\nContent-length: %d\r\n\r\n%s" % (len(LARGE), LARGE)


@pytest.fixture(autouse=True)
def all_is_given_back():
    yield
    eventually(lambda: (budget.small, budget.large) == (0, 0), 10, lambda: vars(budget))


@pytest.fixture
def no_room(monkeypatch):
    monkeypatch.setattr(spool, "WAIT_SECONDS", 0.02)
    budget.add(1 << 40)
    yield
    budget.add(-(1 << 40))


def spamc_listener(made):
    return SpamcListener(SimpleNamespace(scanner=made))


def test_any_mix_of_messages_passes_whole_within_the_budget():
    chance, peaks = random.Random(1), []

    async def one(message):
        with Spool(SETTINGS) as held:
            for start in range(0, len(message), 100_000):
                held.write(message[start : start + 100_000])
                peaks.append(budget.small + budget.large)
                await asyncio.sleep(0)
            assert await held.read() == message
            peaks.append(budget.small + budget.large)
            await asyncio.sleep(chance.random() / 500)

    async def all_at_once():
        sizes = chance.choices([0, 5000, 300_000, MIB, 3 * MIB], k=60)
        await asyncio.gather(*(one(chance.randbytes(size)) for size in sizes))

    asyncio.run(all_at_once())
    assert 12 * MIB <= max(peaks) <= 16 * MIB


def test_a_message_that_needs_more_than_the_budget_passes_alone_and_is_not_starved():
    order = []

    async def one(size):
        with Spool(SETTINGS) as held:
            held.write(bytes(size))
            await held.read()
            order.append((size, budget.large))
            await asyncio.sleep(0.02)

    async def all_at_once():
        await asyncio.gather(one(MIB + 1), one(8 * MIB), one(MIB + 2))

    asyncio.run(all_at_once())
    assert order == [(size, spool.COST * size) for size in (MIB + 1, 8 * MIB, MIB + 2)]


def test_workers_share_the_budget_and_a_dead_ones_part_is_freed_by_its_successor(tmp_path):
    hold = "import sys; from spamd.network.spool import budget as b; b.share(int(sys.argv[1]), 1); b.add(70)"

    async def take(ours):
        await asyncio.wait_for(ours.take(40, 100), 0.1)

    with (tmp_path / "budget").open("w+b") as file:
        ours = Budget()
        ours.share(file.fileno(), 0)
        subprocess.run([sys.executable, "-c", hold, str(file.fileno())], pass_fds=[file.fileno()], check=True)
        with pytest.raises(TimeoutError):
            asyncio.run(take(ours))
        Budget().share(file.fileno(), 1)
        asyncio.run(take(ours))
    assert ours.large == 40


def test_a_spooled_message_has_no_name_and_needs_no_writable_state(tmp_path):
    for state in (tmp_path, tmp_path / "missing"):
        with Spool(Settings(state=str(state))) as held:
            held.write(LARGE)
            assert os.listdir(tmp_path) == []
            assert asyncio.run(held.read(b"Top: 1\n")) == b"Top: 1\n" + LARGE


def test_a_full_disk_defers_large_mail_only_and_is_a_trouble(monkeypatch):
    def full(**_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with proxy(lmtp=True) as (client, sink, _):
        with monkeypatch.context() as patch:
            patch.setattr(tempfile, "TemporaryFile", full)
            assert client.send(LARGE, "a@t.test", "b@t.test") + client.send(mailbag.ham(1)) == [
                "452",
                "452",
                "250",
            ]
        assert "No space left" in troubles.current()["spool"]
        assert client.send(LARGE) == ["250"]
        assert "spool" not in troubles.current()
    assert len(sink.mail) == 2


def test_with_no_room_each_way_in_defers_large_mail_and_passes_small_mail(no_room):
    with proxy() as (client, _, _):
        assert client.send(LARGE) + client.send(mailbag.ham(1)) == ["452", "250"]
    with Listening(MilterListener(scanner())) as server, connect(server.address) as sock:
        mta = Mta(sock)
        mta.ask(packet(b"O", NEW))
        assert mta.ask(*transaction(LARGE))[1].startswith(b"y452 4.3.1 ")
        assert mta.flags(*transaction(mailbag.spam(1)))
    with Listening(spamc_listener(scanner())) as server, connect(server.address) as sock:
        sock.sendall(SPAMC)
        assert sock.recv(100).startswith(b"SPAMD/1.0 75 ")
    with Spool(SETTINGS) as held, pytest.raises(NoRoomError):
        held.write(LARGE)
        asyncio.run(held.read())


def test_clients_that_stall_hold_up_nobody():
    def send(_):
        with Client(server.address) as client:
            return client.send(LARGE) + client.send(mailbag.ham(1))

    with proxy(network={"memory_mb": 8}) as (_, sink, server), ExitStack() as stack:
        for size in (200_000, 50_000, 10_000, len(LARGE) - 1):
            stalled = stack.enter_context(Client(server.address))
            stalled.begin(ahead="DATA\r\n")
            stalled.write(on_the_wire(LARGE)[:size])
        with ThreadPoolExecutor(4) as clients:
            assert list(clients.map(send, range(4))) == [["250", "250"]] * 4
    assert [untagged(mail.message) for mail in sink.mail].count(crlf(LARGE)) == 4


@pytest.mark.parametrize("cut", [300_000, 1_500_000, None])
@pytest.mark.parametrize(
    ("make", "said"),
    [
        (SmtpListener, b"EHLO x\r\nMAIL FROM:<>\r\nRCPT TO:<a@t.test>\r\nDATA\r\n" + on_the_wire(LARGE)),
        (MilterListener, b"".join([packet(b"O", NEW), *transaction(LARGE)])),
        (spamc_listener, SPAMC),
    ],
    ids=["smtp", "milter", "spamc"],
)
def test_a_client_that_vanishes_gives_its_room_back(make, said, cut):
    with Sink() as sink, Listening(make(scanner(relay=sink.url))) as server:
        with connect(server.address) as sock:
            sock.sendall(said[:200_000])
            eventually(lambda: budget.small)
            sock.sendall(said[200_000:cut])
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, bytes([1, 0, 0, 0, 0, 0, 0, 0]))
        eventually(lambda: (budget.small, budget.large) == (0, 0))


def test_a_spamc_client_that_does_not_read_its_answer_is_dropped():
    message = LARGE * 8
    with (
        Listening(spamc_listener(scanner(network={"idle_seconds": 1}))) as server,
        connect(server.address) as sock,
    ):
        sock.sendall(b"PROCESS SPAMC/1.5\r\nContent-length: %d\r\n\r\n%s" % (len(message), message))
        eventually(lambda: budget.large)
        eventually(lambda: not budget.large)
