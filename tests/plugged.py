"""Plugins for tests: ones made on the spot, and the mail that the bundled ones look for."""

from spamd.envelope import Envelope
from spamd.filter.filter import Filter
from spamd.filter.plugins import host
from spamd.filter.plugins.waiting import complete
from spamd.filter.scanner import Mail, Scanner
from spamd.mail.message import Message
from spamd.settings.loading import validate
from spamd.settings.root import Settings
from tests import trained

TREE = "/var/vmail/{domain}/{user}"
AUTHENTICATION = {"authentication": {"hosts": ["mx.t.test"]}}


def settings(plugins, **others):
    return validate({"plugins": plugins, **others}, Settings)


def untrained(plugins, **others):
    return Filter(settings(plugins, **others))


def scanner_with(monkeypatch, *kinds):
    """A trained scanner with these classes as its plugins, each named after its class."""
    scanner = trained.trained_scanner()
    named = {kind.__name__.lower(): kind for kind in kinds}
    monkeypatch.setattr(host, "load_plugins", lambda names: named)
    scanner.filter.reconfigure(settings({name: {} for name in named}))
    return scanner


def proof(domain):
    """The header fields with which our own host vouches for a domain."""
    return [f"Authentication-Results: mx.t.test; dmarc=pass header.from={domain}"]


def reasons(filter, raw, user=None):
    return [name for name, _ in trained.judge(filter, raw, user).reasons]


def extra_terms(filter, raw):
    return set(filter.read(Message(raw)).extra)


def verifying(nameserver, seconds=10, site=(), **table):
    """Settings with which senders are checked at this nameserver."""
    plugins = {"authentication": {"verify": True, "hosts": ["mx.t.test"], **table}}
    return {
        "plugins": plugins,
        "dns": {"servers": [nameserver.address], "seconds": seconds},
        "site": dict(site),
    }


def received(client, helo="out.example.org", by="mx.t.test", protocol="ESMTPS", queue_id="4Xy12"):
    """As Postfix writes it."""
    return (
        f"Received: from {helo} (unknown [{client}])\n\tby {by} (Postfix) with {protocol} id {queue_id}\n"
        "\tfor <a@t.test>; Mon, 4 Jan 2027 10:00:00 +0000 (UTC)"
    )


def deliver(filter, raw, way="milter", user=None, **envelope):
    """Judge a message as it arrives, by a filter or a scanner. Returns the action and the message."""
    stand_in = received(envelope.get("client", "")).encode() + b"\n" if way == "milter" else b""
    message = Message(stand_in + raw)
    envelope = Envelope(way, **{"recipients": ("a@t.test",)} | envelope)
    scanner = filter if isinstance(filter, Scanner) else Scanner(filter, b"a key")
    [[action]] = complete(scanner.judge([Mail(message, envelope, [user])]))
    return action, message


def names(action):
    return [name for name, _ in action.verdict.reasons]
