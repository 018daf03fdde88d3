import ssl
import subprocess

import pytest

from spamd.errors import SpamdError
from spamd.smtp.listener import SmtpListener
from tests import mailbag, needs
from tests.running import eventually
from tests.servers.client import Client, crlf
from tests.servers.proxying import proxy, scanner, untagged
from tests.servers.sink import Sink

HAM = mailbag.ham(1)


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """A certificate for this host, with its key."""
    path = tmp_path_factory.mktemp("tls") / "both.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost -keyout -"
    command = [
        needs.program("openssl"),
        *request.split(),
        "-addext",
        "subjectAltName=DNS:localhost,IP:127.0.0.1",
    ]
    path.write_bytes(subprocess.run(command, capture_output=True, check=True).stdout)
    return str(path)


def secure_sink(pem):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(pem)
    return Sink(tls=context)


def test_mail_passes_with_starttls_on_both_sides(pem):
    message = mailbag.compose("A long line. " * 300_000)
    network = {"tls_certificate": pem, "relay_tls": True, "relay_ca": pem}
    with proxy(secure_sink(pem), network=network) as (client, sink, _):
        assert "STARTTLS" in client.extensions
        assert client.say("STARTTLS").startswith("220")
        client.start_tls(ssl.create_default_context(cafile=pem))
        client.hello()
        assert "STARTTLS" not in client.extensions
        assert client.send(message) + client.send(HAM) == ["250", "250"]
        assert client.codes("STARTTLS", "QUIT") == ["503", "221"]
    assert sink.mail[0].secure
    assert untagged(sink.mail[0].message) == crlf(message)


def test_what_was_said_before_the_handshake_is_forgotten(pem):
    with proxy(network={"tls_certificate": pem}) as (client, _, _):
        client.begin()
        assert client.say("STARTTLS\r\nEHLO injected").startswith("220")
        client.start_tls(ssl.create_default_context(cafile=pem))
        assert client.codes("DATA", "MAIL FROM:<>") == ["503", "503"]


def test_what_the_next_hop_says_in_clear_after_starttls_is_not_believed(pem, caplog):
    sink = secure_sink(pem)
    sink.script = {"STARTTLS": "220 Go on\r\n250 Injected"}
    with proxy(sink, network={"relay_tls": True, "relay_ca": pem}) as (client, _, _):
        assert client.send(HAM) == ["451"]
    assert "out of turn" in caplog.text


def test_a_failed_handshake_frees_its_connection(pem):
    with proxy(network={"tls_certificate": pem, "max_connections": 1}) as (client, _, listening):
        client.say("STARTTLS")
        client.write("This is not TLS\r\n")
        while client.sock.recv(1000):
            pass

        def is_greeted():
            with Client(listening.address, hello=None) as second:
                return second.greeting.startswith("220")

        eventually(is_greeted)


@pytest.mark.parametrize(("offered", "cause"), [(False, "offers no STARTTLS"), (True, "verify failed")])
def test_mail_is_deferred_rather_than_sent_in_clear_or_to_a_stranger(pem, caplog, offered, cause):
    with proxy(secure_sink(pem) if offered else Sink(), network={"relay_tls": True}) as (client, sink, _):
        assert "STARTTLS" not in client.extensions
        assert client.send(HAM) == ["451"]
    assert sink.mail == []
    assert cause in caplog.text


@pytest.mark.parametrize(
    "network", [{"tls_certificate": "/no.pem"}, {"relay_tls": True, "relay_ca": "/no.pem"}]
)
def test_a_missing_certificate_is_named_at_the_start(network):
    with pytest.raises(SpamdError, match=r"/no\.pem"):
        SmtpListener(scanner(relay="smtp:///nowhere", network=network))
