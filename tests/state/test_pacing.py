import time

import pytest

from spamd.state.pacing import Pace


@pytest.mark.parametrize(("mail_load", "share"), [(None, 1), (0.0, 0.9), (0.3, 0.6), (1.0, 1 / 3)])
def test_background_work_takes_what_mail_leaves(monkeypatch, mail_load, share):
    clocks, pace = {"wall": 1000.0, "own": 0.0}, Pace()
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
    assert work(500) == pytest.approx(share)
