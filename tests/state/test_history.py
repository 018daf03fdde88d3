import time
from contextlib import contextmanager

import pytest
from msgspec.structs import replace

from spamd.envelope import Envelope
from spamd.filter.scanner import Judged
from spamd.mail.message import Message
from spamd.settings.campaigns import Campaigns
from spamd.settings.history import History
from spamd.state import history
from spamd.state.expiry import expire
from spamd.state.state import State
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
            state.history.observe(Judged(document, user, Verdict(score), when, Envelope(way)))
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
        identities = [note(mailbag.ham(n), when=NOW + n) for n in range(171)]
        state.history.flush()
        stored = verdicts.recent(state.database, 1000)[::-1]
        assert [entry.identity for entry in stored] == identities
        assert all(entry.why for entry in stored[:20])
        assert sum(bool(entry.why) for entry in stored) < 40


def test_a_recipient_that_is_not_utf8_does_not_block_the_history(settings):
    with recorder(settings) as (state, note):
        note(mailbag.spam(1), user="caf\udce9")
        state.history.flush()
        assert list(verdicts.by_user(state.database, 0)) == [r"caf\udce9"]


def test_with_zero_days_no_text_is_ever_stored(tmp_path):
    with recorder(new_settings(tmp_path), history=History(keep_days=0)) as (state, note):
        identity = note(mailbag.spam(1, subject="zeppelin", sender="zeppelin@example.net"))
        state.history.flush()
        entry = state.history.verdict_for(identity, "ada")
        assert (entry.spam, entry.sketch, entry.why) == (True, b"", ())
        assert not any(b"zeppelin" in path.read_bytes() for path in tmp_path.iterdir())


def test_text_expires_first_then_the_verdict_and_never_the_count(settings):
    with recorder(settings, history=History(keep_days=1), campaigns=Campaigns(window=2)) as (state, note):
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
