"""The drags that the sweep saves, and the ham that it takes: `python -m benchmarks.sweep CORPUS`.

The corpus is replayed twice, as `spamd evaluate --correction-delay N` does it, without the sweep and with it.
"""

from collections import Counter, deque
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import click

from spamd.feedback.policy import filed
from spamd.filter.filter import Filter
from spamd.mailstore.mailboxes import ONLY_USER
from spamd.mailstore.roles import Role
from spamd.replay.ahead import read_ahead
from spamd.replay.corpus import open_corpus
from spamd.replay.learners import Shipped
from spamd.replay.run import replay
from spamd.replay.user import Behaviour, Held, User
from spamd.settings.root import Settings
from spamd.terms.document import Document
from spamd.watcher.filing import MOST_SWEPT, followers, is_suspect

_ROWS = ("Messages", "Ham misfiled", "Spam missed", "Drags", "Spam swept", "Ham swept")


class SweptUser(User):
    """A user whose drags are counted and, with `sweep`, followed as the watcher follows them."""

    def __init__(self, filter: Filter, behaviour: Behaviour, sweep: bool) -> None:
        super().__init__(Shipped(filter), behaviour)
        self._suspected = partial(is_suspect, filter, user=ONLY_USER)
        self.counts: Counter[str] = Counter()
        self._passed: deque[Held] = deque(maxlen=MOST_SWEPT if sweep else 0)

    def receive(self, document: Document, judged_spam: bool, spam: bool) -> Held:
        held = super().receive(document, judged_spam, spam)
        if not judged_spam:
            self._passed.append(held)
        return held

    def correct(self, held: Held) -> None:
        before = held.role is Role.JUNK
        super().correct(held)
        self.counts["Drags"] += (held.role is Role.JUNK) != before
        if held.role is Role.JUNK and not before:
            self._sweep(held)

    def _sweep(self, dragged: Held) -> None:
        unread = [held for held in self._passed if held.role is Role.INBOX and not held.flags]
        suspects = {held: held.document for held in unread if self._suspected(held.document)}
        for held in followers(dragged.document, suspects):
            held.record = filed(held.record, self.now)
            self.place(held, Role.JUNK, held.flags)
            self.counts["Spam swept" if held.believed_spam else "Ham swept"] += 1
            self._plan(self.behaviour.correction_delay, self.correct, held)


def measure(path: Path, delay: int, sweep: bool) -> Counter[str]:
    filter = Filter(Settings())
    user = SweptUser(filter, Behaviour(correction_delay=delay), sweep)
    with open_corpus(path) as corpus, read_ahead(corpus, filter) as documents:
        for outcome in replay(corpus.entries, documents, user):
            user.counts["Messages"] += 1
            user.counts["Spam missed" if outcome.spam else "Ham misfiled"] += (
                outcome.spam != outcome.judged_spam
            )
    return user.counts


@click.command(help=__doc__)
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@click.option("--delay", default=100, show_default=True, help="Messages that come before each correction.")
def main(corpus: Path, delay: int) -> None:
    with ProcessPoolExecutor(2) as pool:
        without, swept = pool.map(partial(measure, corpus, delay), (False, True))
    print(f"{'':<14}{'Without':>9}{'With':>9}")
    for row in _ROWS:
        print(f"{row:<14}{without[row]:>9,}{swept[row]:>9,}")
    print(f"{'Drags saved':<23}{without['Drags'] - swept['Drags']:>9,}")
    if 500 * swept["Ham swept"] > swept["Ham swept"] + swept["Spam swept"]:
        raise click.ClickException("more than 1 in 500 swept messages was ham")


if __name__ == "__main__":
    main()
