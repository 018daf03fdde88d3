import time
from contextlib import suppress
from types import SimpleNamespace

import pytest

from spamd.errors import SpamdError
from spamd.milter.listener import MilterListener
from spamd.milter.packets import packet
from spamd.network import listener
from spamd.settings.loading import validate
from spamd.settings.network import Network
from spamd.smtp.listener import SmtpListener
from spamd.spamc.listener import SpamcListener
from tests import mailbag
from tests.running import eventually
from tests.servers.client import Client, on_the_wire
from tests.servers.listening import Listening, connect
from tests.servers.proxying import proxy, scanner

WAYS = {
    "smtp": (SmtpListener, b"", b"220"),
    "milter": (MilterListener, packet(b"H", b"x\0"), packet(b"c")),
    "spamc": (lambda made: SpamcListener(SimpleNamespace(scanner=made)), b"PING SPAMC/1.2\n", b"SPAMD/1.5 0"),
}
each_way = pytest.mark.parametrize("way", WAYS)


def listening(way, **network):
    return Listening(WAYS[way][0](scanner(relay="smtp:///nowhere", network=network)))


def is_served(way, server, source=None):
    _, opening, welcome = WAYS[way]
    with connect(server.address, source) as sock, suppress(ConnectionError):
        sock.sendall(opening)
        return sock.recv(1000).startswith(welcome)
    return False


def test_by_default_only_this_host_is_listed():
    hosts = [
        "127.0.0.1",
        "::1",
        "::ffff:127.0.0.1",
        "192.0.2.1",
        "::ffff:192.0.2.1",
        "2001:db8::1",
        "fe80::1%lo",
    ]
    assert [listener.is_listed((host, 1), Network()) for host in hosts] == [True] * 3 + [False] * 4
    assert not listener.is_listed(None, Network())


@pytest.mark.parametrize("wrong", ["mx.example.org", "192.0.2.7/24", ""])
def test_a_wrong_network_is_named(wrong):
    with pytest.raises(SpamdError, match=r"network\.clients"):
        validate({"clients": [wrong]}, Network)


@each_way
def test_an_unlisted_client_is_turned_away_with_one_log_line(way, caplog):
    with listening(way, clients=["127.0.0.1"]) as server:
        assert [is_served(way, server, f"127.0.0.{n}") for n in (1, 2, 3)] == [True, False, False]
    assert caplog.messages == [
        f'{way}: refused 127.0.0.2; if it is your mail server, add it to "network.clients"'
    ]


@each_way
def test_past_the_limit_a_client_is_served_only_once_another_has_left(way):
    with listening(way, max_connections=2) as server:
        with connect(server.address), connect(server.address):
            assert not is_served(way, server)
        eventually(lambda: is_served(way, server))


@each_way
def test_a_silent_client_is_dropped(way):
    with (
        listening(way, idle_seconds=0.02) as server,
        connect(server.address) as sock,
        sock.makefile("rb") as said,
    ):
        assert said.read().endswith(b"421 4.4.2 Idle for too long\r\n" if way == "smtp" else b"")


def test_a_client_that_keeps_talking_outlasts_the_idle_limit():
    with proxy(network={"idle_seconds": 1.5}) as (client, _, _):
        until = time.monotonic() + 2
        while time.monotonic() < until:
            assert client.say("NOOP") == "250 2.0.0 OK"
            time.sleep(0.02)


def test_a_client_that_is_turned_away_is_told_to_try_again():
    with proxy(network={"max_connections": 1}) as (_, _, server), Client(server.address) as second:
        assert second.greeting.startswith("421")


def test_a_stop_finishes_the_open_transaction_and_takes_no_other():
    with proxy() as (client, sink, server), Client(server.address) as idle:
        client.begin()
        stopped = server.begin_to_stop()
        assert idle.reply().startswith("421")
        with pytest.raises(ConnectionRefusedError):
            connect(server.address)
        assert client.data(on_the_wire(mailbag.ham(1))) == ["250"]
        assert client.reply().startswith("421")
        stopped.result(60)
    assert len(sink.mail) == 1


def test_a_stop_does_not_wait_for_ever(monkeypatch):
    monkeypatch.setattr(listener, "STOP_SECONDS", 0.05)
    with proxy() as (client, sink, server):
        client.begin()
        server.begin_to_stop().result(60)
        assert client.reply() == ""
    assert sink.mail == []
