"""Plugins for tests: ones made on the spot, and the mail that the bundled ones look for."""

from spamd.filter.filter import Filter
from spamd.filter.plugins import host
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
