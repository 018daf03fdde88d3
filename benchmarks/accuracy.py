"""Errors for each kind of user, by default settings: `python -m benchmarks.accuracy TREC07P SPAMASSASSIN`."""

import gc
import multiprocessing
import random
import statistics
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click

from spamd.filter.filter import Filter
from spamd.mail.message import Message
from spamd.replay.corpus import Corpus, IndexLine, open_corpus
from spamd.replay.learners import Shipped
from spamd.replay.measures import Results
from spamd.replay.run import replay, thinned
from spamd.replay.user import Behaviour, User
from spamd.settings.root import Settings
from spamd.terms.document import Document

FIRST_WEEK, STARTS = 500, 20
THINNED, DRAWS = 3000, 10
HEADING = """| Replay | Errors | Ham misfiled | On first contact | Spam missed | (1-ROCA)% |
|---|--:|--:|--:|--:|---|"""


class Scenario(NamedTuple):
    corpus: int
    title: str
    behaviour: Behaviour = Behaviour()
    index: str = "full"
    limit: int | None = None


SCENARIOS = {
    "drags": Scenario(0, "drags"),
    "full": Scenario(0, "full", Behaviour("full")),
    "mistakes": Scenario(0, "mistakes", Behaviour("mistakes")),
    "half": Scenario(0, "drags, half the mistakes reported", Behaviour(reported=0.5)),
    "junk": Scenario(0, "drags, Junk never opened after message 1,000", Behaviour(junk_until=1000)),
    "wrong": Scenario(0, "full, 5% wrong labels", Behaviour("full", wrong=0.05)),
    "late": Scenario(0, "drags, corrections 100 messages late", Behaviour(correction_delay=100)),
    "delay": Scenario(0, "`delay` index, drags", index="delay"),
    "partial": Scenario(0, "`partial` index, drags", index="partial"),
    "delay-full": Scenario(0, "`delay` index, full", Behaviour("full"), "delay"),
    "partial-full": Scenario(0, "`partial` index, full", Behaviour("full"), "partial"),
    "start": Scenario(0, "first 200 messages, drags", limit=200),
    "second-drags": Scenario(1, "drags"),
    "second-full": Scenario(1, "full", Behaviour("full")),
    "second-start": Scenario(1, "first 200 messages, drags", limit=200),
}


_documents: dict[tuple[int, str], Document] = {}
"""Of both corpora, read once and inherited by the processes that replay them."""


def row(title: str, results: Results) -> str:
    counts = results.counts()
    cells = [
        title,
        "{errors:,} | {ham_misfiled:,} | {first_contacts_misfiled} of {first_contacts}".format(**counts),
        "{spam_missed:,} of {spam:,}".format(**counts),
        "{:.4f} ({:.4f} to {:.4f})".format(*results.estimates()["one_minus_roca_percent"]),
    ]
    return f"| {' | '.join(cells)} |"


def _run(number: int, entries: Sequence[IndexLine], behaviour: Behaviour) -> Results:
    documents = (_documents[number, entry.name] for entry in entries if entry.judge)
    return Results(list(replay(entries, documents, User(Shipped(Filter(Settings())), behaviour))))


def _read(number: int, corpus: Corpus) -> None:
    filter = Filter(Settings())
    for entry in corpus.entries:
        document = _documents[number, entry.name] = filter.read(Message(corpus.read(entry.name)))
        document.facts()
        del document.sources


def _scenario_row(paths: tuple[Path, Path], name: str) -> str:
    number, title, behaviour, index, limit = SCENARIOS[name]
    with open_corpus(paths[number], index) as corpus:
        return row(f"{paths[number].name}, {title}", _run(number, corpus.entries[:limit], behaviour))


def _mean_row(title: str, runs: Sequence[Results]) -> str:
    columns = [
        [run.counts()[name] for run in runs] for name in ("errors", "ham_misfiled", "spam_missed", "spam")
    ]
    cells = [f"{statistics.mean(column):.1f} ({min(column)} to {max(column)})" for column in columns[:3]]
    return f"| {title} | {' | '.join(cells)} | {statistics.mean(columns[3]):.0f} |"


def _first_week_row(paths: tuple[Path, Path], number: int) -> str:
    with open_corpus(paths[number]) as corpus:
        starts = random.Random(0).sample(range(len(corpus.entries) - FIRST_WEEK), STARTS)
        weeks = [corpus.entries[start : start + FIRST_WEEK] for start in starts]
    runs = [_run(number, week, Behaviour()) for week in weeks]
    return _mean_row(f"{paths[number].name}, {FIRST_WEEK} messages", runs)


def _thinned_row(path: Path) -> str:
    with open_corpus(path) as corpus:
        draws = [thinned(corpus.entries, 0.1, seed)[:THINNED] for seed in range(DRAWS)]
    runs = [_run(0, draw, Behaviour(correction_delay=20, confirmation_delay=60)) for draw in draws]
    return _mean_row(f"{path.name}, thinned", runs)


@click.command(help=__doc__)
@click.argument("paths", nargs=2, type=click.Path(exists=True, path_type=Path))
@click.option("--only", multiple=True, type=click.Choice([*SCENARIOS, "new"]), help="Run only these.")
def main(paths: tuple[Path, Path], only: tuple[str, ...]) -> None:
    for number, path in enumerate(paths):
        with open_corpus(path) as corpus:
            _read(number, corpus)
    gc.freeze()
    names = [name for name in SCENARIOS if not only or name in only]
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("fork")) as pool:
        print(HEADING)
        for line in pool.map(partial(_scenario_row, paths), names):
            print(line, flush=True)
        if not only or "new" in only:
            print("\n| A new site | Errors | Ham misfiled | Spam missed | Spam |\n|---|---|---|---|--:|")
            thinned_row = pool.submit(_thinned_row, paths[0])
            print(*pool.map(partial(_first_week_row, paths), range(2)), thinned_row.result(), sep="\n")


if __name__ == "__main__":
    main()
