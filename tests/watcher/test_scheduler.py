import random
import threading
import time
from collections import Counter

import pytest

from spamd.watcher.scheduler import Scheduler
from tests.watcher.rig import until


@pytest.mark.parametrize("seed", range(3))
def test_no_wake_is_lost_and_a_key_has_one_job_at_a_time(seed):
    def job(key):
        running[key] += 1
        overlaps.append(running[key] > 1)
        seen[key] = asked[key]
        for _ in range(chance.randrange(3)):
            time.sleep(0)
            yield
        running[key] -= 1

    chance, asked, seen, running, overlaps = random.Random(seed), Counter(), Counter(), Counter(), []
    scheduler = Scheduler(job, 4)
    scheduler.start()
    for _ in range(2000):
        asked[key := chance.choice("abcdef")] += 1
        scheduler.wake(key, chance.choice([0, 0, 0.001]), background=chance.random() < 0.5)
        time.sleep(0)
    until(lambda: seen == asked)
    scheduler.stop(60)
    assert not any(overlaps)


def test_background_work_leaves_a_thread_for_the_rest():
    def job(key):
        (done.set if key == "drag" else done.wait)()
        yield

    done = threading.Event()
    scheduler = Scheduler(job, 2)
    for key in "abc":
        scheduler.wake(key, background=True)
    scheduler.start()
    scheduler.wake("drag", 0.01)
    assert done.wait(60)
    scheduler.stop(60)
