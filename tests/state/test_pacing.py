import time

import pytest

from spamd.state.pacing import Pace


def test_background_work_rests_only_while_mail_flows(monkeypatch):
    clock, rests, pace = [1000.0], [], Pace()
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(time, "thread_time", lambda: clock[0])
    monkeypatch.setattr(time, "sleep", rests.append)

    def work(steps):
        for _ in range(steps):
            clock[0] += 0.001
            pace()

    work(10)
    assert rests == []
    pace.note_mail()
    work(10)
    assert rests == pytest.approx([0.002] * 9)
    clock[0] += 1
    work(10)
    assert len(rests) == 9
