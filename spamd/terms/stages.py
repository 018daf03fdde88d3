"""Reading a batch of messages a stage at a time, so that each stage's code stays in the processor's cache.

The work on one message is written as a generator, in which each `yield` ends a stage.
"""

from collections.abc import Callable, Generator, Iterable

type Staged[Made] = Generator[None, None, Made]


def by_stages[Made](works: Iterable[Staged[Made]], rest: Callable[[], None] = lambda: None) -> list[Made]:
    """What each work returns. All must have the same number of stages. `rest` is called between steps."""
    works = list(works)
    made: list[Made] = []
    while len(made) < len(works):
        for work in works:
            rest()
            try:
                next(work)
            except StopIteration as end:
                made.append(end.value)
    return made
