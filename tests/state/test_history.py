import time
from contextlib import contextmanager
from secrets import token_hex
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from spamd.envelope import Envelope, Findings
from spamd.filter.plugins.waiting import complete
from spamd.filter.scanner import Judged, Mail
from spamd.mail.message import Message
from spamd.settings.tables import Campaigns, HistoryTable
from spamd.state import history
from spamd.state.expiry import expire
from spamd.state.state import State
from spamd.state.training import correct
from spamd.store import tallies, verdicts
from spamd.store.database import StoreError
from spamd.store.tallies import DAY
from spamd.verdict import Verdict
from tests import mailbag
from tests.store.databases import new_settings, on_both_databases  # noqa: F401

NOW = time.time()


@contextmanager
def recorder(settings, **changes):
    with State.open(replace(settings, **changes)) as state:

        def note(raw, score=9.5, user="ada", when=NOW, way="smtp"):
            document = state.filter.read(Message(raw))
            state.history.observe(Judged(document, user, Verdict(score), when, Envelope(way), token_hex(8)))
            return document.identity

        yield state, note


def test_a_verdict_is_found_before_and_after_it_is_stored(settings):
    with recorder(settings) as (state, note):
        own, shared = note(mailbag.spam(1)), note(mailbag.ham(1), 1.0, None)
        note(mailbag.spam(1), 2.0, when=NOW + 1, way="maildir")
        for _ in range(2):
            assert state.history.verdict_for(own, "ada").spam
            assert state.history.verdict_for(own, "bruno") is None
            assert state.history.verdict_for(shared, "bruno").score == 1.0
            state.history.flush()
        assert state.history.waiting == 0


def test_the_queries_agree_with_what_was_judged(settings):
    with recorder(settings) as (state, note):
        note(mailbag.spam(1, subject="=?utf-8?q?nul=00_and_=1B[2J?="), 9.5)
        note(mailbag.ham(1), -0.5, when=NOW - 1)
        note(mailbag.ham(2), -0.25, "bruno", NOW - 2)
        state.history.flush()
        newest = verdicts.recent(state.database, 1, "ada")[0]
        assert newest.subject == r"nul\x00 and \x1b[2J"
        assert newest.sketch and newest.why
        assert verdicts.histogram(state.database, 0) == {-1: 2, 9: 1}
        assert verdicts.by_user(state.database, 0) == {"ada": (1, 1), "bruno": (1, 0)}
        assert tallies.totals(state.database, NOW - 2) == {"verdict.ham": 2, "verdict.spam": 1}


def test_a_burst_is_stored_whole_and_only_its_start_is_explained(settings):
    with recorder(settings) as (state, note):
        identities = [note(mailbag.ham(n), 1.0, when=NOW + n) for n in range(171)]
        state.history.flush()
        stored = verdicts.recent(state.database, 1000)[::-1]
        assert [entry.identity for entry in stored] == identities
        assert all(entry.why for entry in stored[:20])
        assert sum(bool(entry.why) for entry in stored) < 100


def test_a_recipient_that_is_not_utf8_does_not_block_the_history(settings):
    with recorder(settings) as (state, note):
        note(mailbag.spam(1), user="caf\udce9")
        state.history.flush()
        assert list(verdicts.by_user(state.database, 0)) == [r"caf\udce9"]


def test_with_zero_days_no_text_is_ever_stored(tmp_path):
    with recorder(new_settings(tmp_path), history=HistoryTable(keep_days=0)) as (state, note):
        identity = note(mailbag.spam(1, subject="zeppelin", sender="zeppelin@example.net"))
        state.history.flush()
        entry = state.history.verdict_for(identity, "ada")
        assert (entry.spam, entry.sketch, entry.why) == (True, b"", ())
        assert not any(b"zeppelin" in path.read_bytes() for path in tmp_path.iterdir())


def test_text_expires_first_then_the_verdict_and_never_the_count(settings):
    with recorder(settings, history=HistoryTable(keep_days=1), campaigns=Campaigns(window=2)) as (
        state,
        note,
    ):
        for n, days in enumerate([0, 0.1, 0.2, 2, 200]):
            note(mailbag.spam(n), when=NOW - days * DAY)
        state.history.flush()
        expire(state, NOW)
        kept = [(bool(it.subject), bool(it.sketch)) for it in verdicts.recent(state.database, 9)]
        assert kept == [(True, True), (True, True), (True, False), (False, False)]
        assert tallies.totals(state.database) == {"verdict.spam": 5}
        assert sum(hour.total() for hour in tallies.by_hour(state.database, 0).values()) == 4


def test_verdicts_wait_out_an_outage_and_an_overflow_is_told(tmp_path, monkeypatch, caplog):
    def failing(*_):
        raise StoreError("down")

    with recorder(new_settings(tmp_path)) as (state, note):
        with monkeypatch.context() as outage:
            outage.setattr(history, "MOST_WAITING", 3)
            outage.setattr(verdicts, "record", failing)
            for n in range(5):
                note(mailbag.ham(n))
                with pytest.raises(StoreError):
                    state.history.flush()
        state.history.flush()
        assert len(verdicts.recent(state.database, 9)) == 3
    assert "2 verdicts are missing" in caplog.text


def test_at_five_a_second_every_junked_message_keeps_its_clues_whatever_its_size(tmp_path, monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(history, "time", clock)
    with recorder(new_settings(tmp_path)) as (state, note):
        for n in range(400):
            clock.now += 0.2
            note(mailbag.compose("word " * 100_000) if n == 399 else mailbag.spam(n))
            note(mailbag.ham(n), 1.0)
        state.history.flush()
        junked = [it for it in verdicts.recent(state.database, 1000) if it.spam]
        assert len(junked) == 400 and all(it.why for it in junked)


def test_a_message_for_many_users_keeps_the_clues_of_each_verdict(tmp_path):
    with recorder(new_settings(tmp_path)) as (state, _):
        document = state.filter.read(Message(mailbag.spam(1)))
        for n in range(100):
            state.history.observe(
                Judged(document, f"user{n}", Verdict(6.0 + n), NOW, Envelope("lmtp"), f"{n}")
            )
        state.history.flush()
        stored = verdicts.recent(state.database, 1000)
        assert sorted(round(sum(clue[2] for clue in it.why)) for it in stored) == list(range(6, 106))


def test_clues_are_those_of_the_verdict_even_if_a_lesson_came_before_they_were_stored(tmp_path):
    with recorder(new_settings(tmp_path)) as (state, _):
        state.scanner.observers.append(state.history.observe)
        for raw, spam in [(mailbag.ham(1), False), (mailbag.spam(1), True)]:
            correct(state, state.filter.read(Message(raw)), "ada", spam)
        document = state.filter.read(Message(mailbag.spam(2)))
        then = state.filter.explain(document, "ada", 5).clues
        complete(state.scanner.judge([Mail(document.message, Envelope("smtp"), ["ada"])]))
        correct(state, document, "ada", False)
        assert state.filter.explain(document, "ada", 5).clues != then
        state.history.flush()
        (stored,) = verdicts.recent(state.database, 9)
        assert [clue[1:] for clue in stored.why] == [(it.text, pytest.approx(it.points)) for it in then]


def test_a_drag_a_month_later_gets_the_findings_of_its_own_delivery(settings, monkeypatch):
    monkeypatch.setattr(verdicts, "MOST_VERDICTS", 1)
    with recorder(settings) as (state, _):
        state.scanner.observers.append(state.history.observe)
        copies = {}
        for fact in ("first", "second", "third"):
            raw = f"Received: from {fact}.example\n".encode() + mailbag.ham(1)
            message = Message(raw)
            message.findings = (fact,)
            [[action]] = complete(state.scanner.judge([Mail(message, Envelope("smtp"), ["ada"], Findings())]))
            copies[fact] = action.apply(mailbag.ham(1)), b"Received: by the.store\n" + raw
        state.history.flush()
        expire(state, time.time() + 31 * DAY)
        for fact, (stamped, unstamped) in copies.items():
            assert state.history.findings_for(Message(stamped)) == (fact,)
            assert state.history.findings_for(Message(unstamped)) == (fact,)
        assert state.history.findings_for(Message(mailbag.ham(1))) == ("third",)
        assert state.history.findings_for(Message(mailbag.ham(2))) is None
