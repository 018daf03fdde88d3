"""Our proxy in front of a sink, with a client connected; and how to read what came through."""

import functools
import re
from contextlib import contextmanager

from spamd.filter.filter import Filter
from spamd.filter.scanner import Scanner
from spamd.settings.loading import validate
from spamd.settings.root import Settings
from spamd.smtp.listener import SmtpListener
from spamd.verdict import Verdict
from tests import trained
from tests.servers.client import Client
from tests.servers.listening import Listening
from tests.servers.sink import Sink

_OURS = re.compile(
    rb"\A(?:Return-Path: .*\nReceived: .*\n\tby .* \(spamd-3lm\) .*\n\tfor .*\n)?"
    rb"(?:X-Spam-(?:Flag|Status|Level):.*\n(?:\t.*\n)*)+"
)
_trained = functools.cache(trained.trained_filter)


def scanner(**settings):
    """A trained scanner. Its model is shared between tests, so teach it nothing."""
    filter = Filter(validate(settings, Settings))
    filter.classifier = _trained().classifier
    return Scanner(filter, b"a key for tests")


def disagreeing(maildir="/nowhere/{user}", **settings):
    """A scanner for whose user b all mail is spam."""
    made = scanner(maildir=maildir, **settings)
    honest = made.filter.verdicts

    async def verdicts(cases):
        pairs = zip(cases, await honest(cases), strict=True)
        return [Verdict(9.0) if user == "b" else verdict for (_, user), verdict in pairs]

    made.filter.verdicts = verdicts
    return made


@contextmanager
def proxy(sink=None, lmtp=False, make=scanner, **settings):
    with (
        sink or Sink() as sink,
        Listening(SmtpListener(make(relay=sink.url, **settings), lmtp)) as listening,
        Client(listening.address, "LHLO" if lmtp else "EHLO") as client,
    ):
        yield client, sink, listening


def untagged(message):
    assert _OURS.match(message), message[:200]
    return _OURS.sub(b"", message)


def is_spam(message):
    [status] = re.findall(rb"^X-Spam-Status: (Yes|No)", message, re.MULTILINE)
    return status == b"Yes"
