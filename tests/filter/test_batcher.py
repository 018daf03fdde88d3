import asyncio
import random

import pytest

from spamd.filter.batcher import Batcher


class Halving:
    def __init__(self):
        self.batches = []
        self.batcher = Batcher(self._halve)

    async def _halve(self, numbers):
        self.batches.append(list(numbers))
        if odd := [n for n in numbers if n % 2]:
            raise ValueError(odd[0])
        return [n // 2 for n in numbers]

    async def all_at_once(self, numbers):
        return await asyncio.gather(*map(self.batcher.add, numbers), return_exceptions=True)


def test_what_comes_together_is_done_in_bounded_batches_and_each_gets_its_own_result():
    halving = Halving()
    assert asyncio.run(halving.all_at_once(range(0, 80, 2))) == list(range(40))
    assert list(map(len, halving.batches)) == [16, 16, 8]


def test_an_item_that_fails_takes_no_other_with_it():
    first, failure, last = asyncio.run(Halving().all_at_once([2, 3, 4]))
    assert (first, repr(failure), last) == (1, "ValueError(3)", 2)


@pytest.mark.parametrize("abandoned", [2, 3])
def test_an_item_that_is_abandoned_leaves_the_others_their_results(abandoned):
    async def run(batcher):
        batcher.add(abandoned).cancel()
        return await asyncio.wait_for(batcher.add(8), 5)

    assert asyncio.run(run(Halving().batcher)) == 4


def test_lone_items_seldom_wait_and_a_crowd_is_gathered_again():
    async def run(halving):
        waited = 0
        for _ in range(100):
            result = halving.batcher.add(2)
            await asyncio.sleep(0)
            waited += not result.done()
            assert await result == 1
        assert await halving.all_at_once([4] * 48) == [2] * 48
        return waited

    halving = Halving()
    assert asyncio.run(run(halving)) == 7
    assert max(map(len, halving.batches)) == 16


def test_every_item_is_done_once_however_they_come():
    async def client(batcher, chance, numbers):
        for number in numbers:
            for _ in range(chance.choice([0, 1, 30])):
                await asyncio.sleep(0)
            assert await batcher.add(number) == number // 2

    async def run(batcher, clients):
        chance, numbers = random.Random(clients), iter(range(0, 1000, 2))
        await asyncio.gather(*(client(batcher, chance, numbers) for _ in range(clients)))

    for clients in (1, 2, 5, 40):
        halving = Halving()
        asyncio.run(asyncio.wait_for(run(halving.batcher, clients), 10))
        assert sorted(n for batch in halving.batches for n in batch) == list(range(0, 1000, 2))
