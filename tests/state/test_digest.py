import email
import email.policy
import re
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest
from msgspec.structs import replace

from spamd.lesson import Kind
from spamd.mail.identity import identity
from spamd.mail.message import Message
from spamd.mailstore.roles import Role
from spamd.mailstore.store import Flag
from spamd.settings.tables import Digest
from spamd.state import digest
from spamd.state.state import State
from spamd.store import digests, records, verdicts
from spamd.store.tallies import DAY
from spamd.store.verdicts import VerdictRow
from tests import mailbag
from tests.store.databases import new_settings, on_both_databases  # noqa: F401
from tests.watcher.rig import TO_SPAM, mail, rig, until  # noqa: F401

MONDAY = datetime(2027, 3, 1, 7, 30).timestamp()


@pytest.fixture
def in_junk(monkeypatch):
    """What the watcher would have recorded."""
    places = []
    monkeypatch.setattr(records, "places", lambda database, identities: places)
    return places


def opened(settings, every="day", **more):
    return State.open(replace(settings, digest=Digest(every=every), **more))


def junk(state, in_junk, subject, score, when=MONDAY - 3600, user="ada", **more):
    row = VerdictRow(
        when, subject.encode(), user, True, score, "lmtp", sender="a@b.test", subject=subject, **more
    )
    verdicts.record(state.database, [row])
    in_junk.append(records.Place(row.identity, user, True, "Junk", Role.JUNK, Flag.NONE))


def text(raw):
    return email.message_from_bytes(raw, policy=email.policy.default).get_content()


def sent(state, now, user="ada"):
    """The subjects in each digest that is delivered."""
    inbox = []
    digest.send(state, user, inbox.append, now)
    return [re.findall(r"Subject:  (.*)", text(raw)) for raw in inbox]


def test_it_lists_the_users_lowest_scores_that_are_still_in_junk(settings, in_junk):
    with opened(settings) as state:
        junk(state, [], "rescued", 5.0)
        junk(state, in_junk, "bruno's", 5.0, user="bruno")
        junk(state, in_junk, "as she asked", 5.0, reasons="CORRECTED_SENDER")
        junk(state, in_junk, "too old", 5.0, when=MONDAY - 2 * DAY)
        for score in (9, 6, 12, 7, 7, 30, 8):
            junk(state, in_junk, f"Привет {score}", score)
        assert sent(state, MONDAY) == [[f"Привет {score}" for score in (6, 7, 8, 9, 12)]]


@pytest.mark.parametrize(("every", "days"), [("day", 1), ("week", 7)])
def test_one_is_sent_in_each_period_whatever_restarts_or_hosts_there_are(settings, in_junk, every, days):
    with opened(settings, every) as one, opened(settings, every) as other, ThreadPoolExecutor() as pool:
        junk(one, in_junk, "first", 6)
        both = pool.map(sent, (one, other), (MONDAY, MONDAY))
        assert sorted(both) == [[], [["first"]]]
        junk(one, in_junk, "second", 6, MONDAY + 60)
    with opened(settings, every) as state:
        assert sent(state, MONDAY + days * DAY - 3600) == []
        assert sent(state, MONDAY + days * DAY) == [["second"]]
        assert sent(state, MONDAY + 2 * days * DAY) == []


def test_none_is_sent_by_default_or_in_observe_mode(tmp_path, in_junk):
    with (
        State.open(new_settings(tmp_path)) as state,
        opened(new_settings(tmp_path), mode="observe") as observing,
    ):
        junk(state, in_junk, "first", 6)
        assert sent(state, MONDAY) == sent(observing, MONDAY) == []


def test_one_that_was_refused_is_sent_later_and_teaches_nothing(tmp_path, in_junk):
    def refuse(raw):
        raise PermissionError

    with opened(new_settings(tmp_path)) as state:
        junk(state, in_junk, "first", 6)
        with pytest.raises(PermissionError):
            digest.send(state, "ada", refuse, MONDAY)
        inbox = []
        digest.send(state, "ada", inbox.append, MONDAY + 60)
        message = Message(inbox[0].replace(b"\n", b"\r\n"))
        assert digests.is_digest(state.database, identity(message))
        for kind in (Kind.CORRECTION, Kind.TRAINING):
            assert not state.filter.teach(
                state.filter.lesson(state.filter.read(message), "", kind, True, b"k")
            )


@pytest.mark.parametrize(
    "bait",
    [
        *(
            "https://prize.example/x",
            "www.prize.example",
            "prize。example",
            "http://192.0.2.1:80/",
            "x@prize.example",
        ),
        *(
            "http://[2001:db8::1]/",
            "http://intranet/",
            "mailto:x",
            "tel:5550100",
            "\\\\host\\share",
            "пример.рф",
        ),
        "x\nBcc: y",
    ],
)
def test_nothing_from_the_spam_is_a_link_or_a_field(bait):
    row = VerdictRow(
        time.time(), b"", "ada", True, 6, "lmtp", sender=bait, name=bait, subject=f"See {bait} now"
    )
    raw = digest.compose(Digest(), "ada@example.org", [row], 1, time.time())
    assert email.message_from_bytes(raw).get_content_type() == "text/plain"
    assert not re.search(r"\w[.。@]\w|[a-z]:\S|\\\\|\nBcc", text(raw))


def test_the_watcher_delivers_it_and_neither_judges_nor_learns_it(rig):  # noqa: F811
    ada = rig.client()
    rig.start().train()
    for n, subject in enumerate(("unread", "read", "deleted", "rescued")):
        rig.deliver(mailbag.spam(n, subject=subject), True)
    rig.settle()
    ada.flag(ada.find(b"Subject: read", ".Junk"), "S")
    ada.find(b"Subject: deleted", ".Junk").unlink()
    rescued = ada.move(ada.find(b"Subject: rescued", ".Junk"), "")
    rig.taught()
    rig.stop()
    for _ in range(2):
        rig.start(digest={"every": "day"})
        until(lambda: len(ada.files()) > 1)
        rig.settle()
        rig.stop()
    (path,) = set(ada.files()) - {rescued}
    assert re.findall(r"Subject:  (.*)", text(path.read_bytes())) == ["unread"]
    assert not verdicts.of_messages(rig.state.database, [identity(Message(path.read_bytes()))])
    rig.start().taught()
    ada.move(ada.flag(path, "S"), ".Junk")
    assert TO_SPAM not in rig.taught()
