"""Errors for each kind of user, by default settings: `python -m benchmarks.accuracy TREC07P SPAMASSASSIN`."""

import itertools
import random
import statistics
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import click

from spamd.filter.filter import Filter
from spamd.replay.corpus import Corpus, open_corpus
from spamd.replay.learners import Shipped
from spamd.replay.measures import Results
from spamd.replay.run import replay
from spamd.replay.user import Behaviour, User
from spamd.settings.root import Settings

FIRST_WEEK, STARTS = 500, 20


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


def run(corpus: Corpus, behaviour: Behaviour) -> Results:
    filter = Filter(Settings())
    return Results(list(replay(corpus, filter.read, User(Shipped(filter), behaviour))))


def scenario_row(paths: tuple[Path, Path], name: str) -> str:
    scenario = SCENARIOS[name]
    with open_corpus(paths[scenario.corpus], scenario.index) as corpus:
        results = run(corpus._replace(entries=corpus.entries[: scenario.limit]), scenario.behaviour)
    counts, area = results.counts(), results.estimates()["one_minus_roca_percent"]
    cells = [
        f"{paths[scenario.corpus].name}, {scenario.title}",
        "{errors:,} | {ham_misfiled:,} | {spam_missed:,} of {spam:,}".format(**counts),
        "{:.4f} ({:.4f} to {:.4f})".format(*area),
    ]
    return f"| {' | '.join(cells)} |"


def first_week_row(path: Path) -> str:
    with open_corpus(path) as corpus:
        starts = random.Random(0).sample(range(len(corpus.entries) - FIRST_WEEK), STARTS)
        weeks = [corpus._replace(entries=corpus.entries[start : start + FIRST_WEEK]) for start in starts]
        counts = [run(week, Behaviour()).counts() for week in weeks]
    columns = [[week[name] for week in counts] for name in ("errors", "ham_misfiled", "spam_missed")]
    cells = [f"{statistics.mean(column):.1f} ({min(column)} to {max(column)})" for column in columns]
    return f"| {path.name} | {' | '.join(cells)} |"


@click.command(help=__doc__)
@click.argument("paths", nargs=2, type=click.Path(exists=True, path_type=Path))
@click.option("--only", multiple=True, type=click.Choice([*SCENARIOS, "week"]), help="Run only these.")
def main(paths: tuple[Path, Path], only: tuple[str, ...]) -> None:
    names = [name for name in SCENARIOS if not only or name in only]
    with ProcessPoolExecutor() as pool:
        print("| Replay | Errors | Ham misfiled | Spam missed | (1-ROCA)% |\n|---|--:|--:|--:|---|")
        for row in pool.map(scenario_row, itertools.repeat(paths), names):
            print(row, flush=True)
        if not only or "week" in only:
            print(
                f"\n| First {FIRST_WEEK} messages | Errors | Ham misfiled | Spam missed |\n|---|---|---|---|"
            )
            print(*pool.map(first_week_row, paths), sep="\n")


if __name__ == "__main__":
    main()
