"""Years of running: `python -m benchmarks.years CORPUS`.

The corpus is replayed again and again as new mail, a quarter of a year to each pass, for a user who drags and
reads. Verdicts and lessons go through the real state, which expires on the same advancing clock.
"""

import itertools
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import click
import psutil

from spamd.envelope import Envelope
from spamd.feedback.policy import Teaching
from spamd.filter.scanner import Judged
from spamd.lesson import Kind, Lesson
from spamd.mail.header import header_start
from spamd.mail.message import Message
from spamd.mailstore.mailboxes import ONLY_USER
from spamd.replay.corpus import Corpus, open_corpus
from spamd.replay.run import replay
from spamd.replay.user import Behaviour, User
from spamd.settings.root import Settings
from spamd.state.expiry import expire
from spamd.state.state import State
from spamd.store.overview import overview
from spamd.store.tallies import DAY
from spamd.terms.document import Document

QUARTER = 91 * DAY
LEVEL = 1.1
"""The last pass may end this much above the greatest of the second year's first two."""


class Quarter(NamedTuple):
    errors: int
    state_bytes: int
    memory_bytes: int


class _Site:
    def __init__(self, state: State) -> None:
        self.state = state
        self.now = time.time()
        self._keys = itertools.count()
        self._lessons: list[Lesson] = []

    def judge(self, document: Document) -> tuple[bool, float]:
        verdict = self.state.filter.judge(document, ONLY_USER)
        self.state.history.observe(Judged(document, ONLY_USER, verdict, self.now, Envelope("smtp")))
        return verdict.spam, verdict.score

    def teach(self, document: Document, teaching: Teaching, when: float) -> None:
        key, (kind, spam, _) = b"%d" % next(self._keys), teaching
        self._lessons.append(self.state.filter.lesson(document, ONLY_USER, kind, spam, key, when=self.now))
        if kind is Kind.CORRECTION or len(self._lessons) >= 100:
            self.state.filter.teach(*self._lessons)
            self._lessons.clear()

    def keep(self) -> None:
        self.state.history.flush()
        self.state.follower.save(1)
        expire(self.state, self.now)


def _renewed(corpus: Corpus, number: int) -> Iterator[Message]:
    for name in (entry.name for entry in corpus.entries if entry.judge):
        raw = corpus.read(name)
        yield Message(
            b"Message-ID: <%d.%s>\n%s\n%d\n" % (number, name.encode(), raw[header_start(raw) :], number)
        )


def quarters(corpus: Corpus, settings: Settings, passes: int, upkeeps: int = 13) -> Iterator[Quarter]:
    with State.open(settings) as state:
        site, count = _Site(state), len(corpus.entries)
        user = User(site, Behaviour(confirmation_delay=max(1, count // 91)))
        for number in range(passes):
            errors, documents = 0, map(state.filter.read, _renewed(corpus, number))
            for n, outcome in enumerate(replay(corpus.entries, documents, user), 1):
                errors += outcome.spam != outcome.judged_spam
                site.now += QUARTER / count
                if (count - n) % -(-count // upkeeps) == 0:
                    site.keep()
            size = overview(state.database, site.now).bytes
            yield Quarter(errors, size, psutil.Process().memory_info().rss)


@click.command(help=__doc__)
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@click.option("--messages", type=int, help="Use only the first so many.")
@click.option("--database", default="", metavar="URL", help="An empty PostgreSQL database to use.")
def main(corpus: Path, messages: int | None, database: str) -> None:
    ends = []
    with open_corpus(corpus) as mail, tempfile.TemporaryDirectory() as folder:
        mail = mail._replace(entries=mail.entries[:messages])
        for number, end in enumerate(quarters(mail, Settings(state=folder, database=database), 10), 1):
            sizes = f"state {end.state_bytes / 1e6:6.1f} MB   memory {end.memory_bytes / 1e6:6.1f} MB"
            click.echo(f"quarter {number:2}   {end.errors:4} errors   {sizes}")
            ends.append(end)
    for what in ("state_bytes", "memory_bytes"):
        if getattr(ends[-1], what) > LEVEL * max(getattr(end, what) for end in ends[4:6]):
            raise click.ClickException(f"{what} has not levelled off")


if __name__ == "__main__":
    main()
