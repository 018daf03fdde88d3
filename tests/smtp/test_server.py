"""What spamd.smtp.server assumes of aiosmtpd. After an upgrade of that library, these fail first."""

import inspect

import pytest
from aiosmtpd import smtp

from spamd.network.listener import Listener
from spamd.smtp.server import SmtpServer
from tests.servers.client import Client
from tests.servers.listening import Listening
from tests.servers.proxying import scanner


class Probe(SmtpServer):
    resets = 0

    def reset(self):
        self.resets += 1

    async def smtp_PEEK(self, arg):
        await self.answer(f"250 2.0.0 {self.comes_next(b'NOOP')} {self.resets} {self.secure} {arg!a}")

    async def smtp_FAIL(self, arg):
        raise ZeroDivisionError

    async def handle_exception(self, error):
        return "451 4.3.0 Handled"


class ProbeListener(Listener):
    def connection(self):
        return Probe(self, frozenset(["PEEK", "FAIL", "NOOP", "RSET"]), "probe.test", "ident", None)


@pytest.fixture
def client():
    with Listening(ProbeListener(scanner(), "smtp")) as server, Client(server.address, hello=None) as client:
        yield client


@pytest.mark.parametrize("name", ["_handle_client", "_set_post_data_state", "_reset_timeout"])
def test_each_private_method_that_we_replace_exists_and_is_used(name):
    theirs, ours = getattr(smtp.SMTP, name), getattr(SmtpServer, name)
    assert list(inspect.signature(theirs).parameters) == list(inspect.signature(ours).parameters)
    assert inspect.iscoroutinefunction(theirs) == inspect.iscoroutinefunction(ours)
    assert f"self.{name}" in inspect.getsource(smtp.SMTP)


def test_connections_change_nothing_that_they_share(client):
    def shared():
        return {name: repr(value) for name, value in vars(SmtpServer).items()}

    client.say("NOOP")
    before = shared()
    with Client(client.sock.getpeername(), hello=None) as other:
        assert other.codes("PEEK", "RSET", "WHAT", "FAIL") == ["250", "250", "500", "451"]
        assert shared() == before
    assert client.say("NOOP").startswith("250")


def test_only_the_listed_verbs_are_served(client):
    assert client.greeting == "220 probe.test ident"
    assert client.codes("noop", "HELO x", "AUTH PLAIN") == ["250", "500", "500"]


def test_the_streams_buffer_holds_the_commands_that_wait(client):
    assert client.say("PEEK").split()[2] == "False"
    assert client.say("PEEK\r\nNOOP").split()[2] == "True"


def test_rset_abandons_the_transaction(client):
    before = int(client.say("PEEK").split()[3])
    client.say("RSET")
    assert int(client.say("PEEK").split()[3]) == before + 1


def test_an_argument_keeps_its_bytes_and_may_be_long(client):
    assert client.say("PEEK Aa\udcff" + "x" * 4000).endswith("False 'Aa\\udcff" + "x" * 4000 + "'")
    assert client.say("PEEK " + "x" * 4096).startswith("500")


def test_an_error_gets_our_reply_and_the_connection_goes_on(client):
    assert client.codes("FAIL", "NOOP") == ["451", "250"]
