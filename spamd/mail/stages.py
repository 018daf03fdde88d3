"""Reading a batch of messages a stage at a time, so that each stage's code stays in the processor's cache.

The work on one message is written as a generator, in which each `yield` ends a stage.
"""

from collections.abc import Callable, Generator, Iterable

type Staged[Made] = Generator[None, None, Made]


def by_stages[Made](works: Iterable[Staged[Made]], rest: Callable[[], None] = lambda: None) -> list[Made]:
    """What each work returns, in order. `rest` is called before each step."""
    running = dict(enumerate(works))
    made: dict[int, Made] = {}
    while running:
        for number, work in running.copy().items():
            rest()
            try:
                next(work)
            except StopIteration as end:
                made[number] = end.value
                del running[number]
    return [made[number] for number in range(len(made))]
