"""Our proxy in front of a sink, with a client connected; and how to read what came through."""

import functools
import re
from contextlib import contextmanager

from spamd.filter.filter import Filter
from spamd.filter.screen import Screen
from spamd.settings.loading import validate
from spamd.settings.root import Settings
from spamd.smtp.listener import SmtpListener
from spamd.verdict import Verdict
from tests import trained
from tests.servers.client import Client
from tests.servers.listening import Listening
from tests.servers.sink import Sink

_OURS = re.compile(rb"\A(?:X-Spam-(?:Flag|Status|Level):.*\n(?:\t.*\n)*)+")
_trained = functools.cache(trained.trained_filter)


def screen(**settings):
    """A trained screen. Its model is shared between tests, so teach it nothing."""
    filter = Filter(validate(settings, Settings))
    filter.knowledge = _trained().knowledge
    return Screen(filter, b"a key for tests")


def disagreeing(maildir="/nowhere/{user}", **settings):
    """A screen for whose user b all mail is spam."""
    made = screen(maildir=maildir, **settings)
    judge = made.filter.judge_all
    made.filter.judge_all = lambda documents, users: [
        Verdict(9.0) if user == "b" else verdict
        for user, verdict in zip(users, judge(documents, users), strict=True)
    ]
    return made


@contextmanager
def proxy(sink=None, lmtp=False, make=screen, **settings):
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
