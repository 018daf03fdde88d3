"""Filters that are kept in memory, for tests of the layers above."""

import itertools
import time

from spamd.envelope import Envelope
from spamd.filter.actions import action_for
from spamd.filter.filter import Filter
from spamd.filter.scanner import Judged, Scanner
from spamd.filter.stamp import make_stamp, verdict_id
from spamd.lesson import SITE, Kind
from spamd.mail.message import Message
from spamd.settings.loading import validate
from spamd.settings.root import Settings
from tests import mailbag

_keys = itertools.count()


def teach(filter, raw, spam, user=SITE, kind=Kind.CORRECTION, **options):
    document = filter.read(Message(raw))
    filter.teach(filter.lesson(document, user, kind, spam, b"%d" % next(_keys), **options))


def judge(filter, raw, user=None):
    return filter.judge(filter.read(Message(raw)), user)


def conclude(scanner, raw, user, verdict, way="smtp"):
    """Announce a verdict as if the scanner had reached it, and return its action."""
    document, now = scanner.filter.read(Message(raw)), time.time()
    stamp = make_stamp(scanner.key, document.message, verdict.spam, now)
    scanner.announce(Judged(document, user, verdict, now, Envelope(way), verdict_id(stamp)))
    return action_for(verdict, scanner.settings, stamp)


def trained_filter(**settings):
    """A filter that tells `mailbag.ham` from `mailbag.spam`."""
    filter = Filter(validate(settings, Settings))
    for n in range(1000, 1060):
        teach(filter, mailbag.ham(n), False, kind=Kind.TRAINING)
        teach(filter, mailbag.spam(n), True, kind=Kind.TRAINING)
    return filter


def trained_scanner(**settings):
    return Scanner(trained_filter(**settings), b"a key for tests")
