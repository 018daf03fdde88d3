import time

import pytest

from spamd.state.pacing import Pace


@pytest.mark.parametrize(
    ("mail_load", "in_flight", "share"),
    [(None, True, 1), (0.0, True, 1), (0.3, True, 0.7), (1.0, True, 0.5), (1.0, False, 1)],
)
def test_background_work_takes_what_mail_leaves(monkeypatch, mail_load, in_flight, share):
    clocks, pace = {"wall": 1000.0, "own": 0.0}, Pace()
    pace.is_mail_in_flight = lambda: in_flight
    monkeypatch.setattr(time, "monotonic", lambda: clocks["wall"])
    monkeypatch.setattr(time, "thread_time", lambda: clocks["own"])
    monkeypatch.setattr(time, "process_time", lambda: clocks["own"] + clocks["wall"] * (mail_load or 0))
    monkeypatch.setattr(time, "sleep", lambda seconds: clocks.update(wall=clocks["wall"] + seconds))

    def work(steps):
        began = clocks["wall"]
        for _ in range(steps):
            clocks.update(wall=clocks["wall"] + 0.001, own=clocks["own"] + 0.001)
            if mail_load is not None:
                pace.note_mail()
            pace()
        return steps * 0.001 / (clocks["wall"] - began)

    work(200)
    assert work(500) == pytest.approx(share, 0.01)
