"""Training runs on one fold, as in 4.2.1 of the 3LM paper. They run on all cores, and none runs twice."""

from collections.abc import Iterable
from concurrent.futures import Executor, Future
from typing import NamedTuple

import numpy as np

from benchmarks.papers.corpora import Corpora, Labelled
from spamd.experiments import lifelong
from spamd.experiments.features import Labels, rows, unit_rows
from spamd.experiments.folds import split

FOLDS = 5
SEED = 0
BATCH, ONLINE, THREELM = "Batch centroid", "Online centroid", "3LM"


class Run(NamedTuple):
    model: str = THREELM
    corpus: str = "reuters"
    """The name of a selection in `Corpora`."""
    fold: int = 0
    wrong: float = 0.0
    """The share of labels that are wrong, drawn anew in each pass."""
    reward: float = 0.001
    punishment: float = 0.001
    leash: bool = True


class Side(NamedTuple):
    """The outcome on the training documents, or on the testing ones."""

    true: Labels
    predicted: list[Labels]
    """After each pass in the first fold; in the others, after the last pass."""

    @property
    def accuracies(self) -> list[float]:
        return [float((predicted == self.true).mean()) for predicted in self.predicted]


class Outcome(NamedTuple):
    training: Side
    testing: Side


class _Unleashed(lifelong.PaperThreeLM):
    def _fix_passing(self) -> None:
        pass


class Runs:
    def __init__(self, corpora: Corpora, pool: Executor) -> None:
        self.corpora = corpora
        self.pool = pool
        self._started: dict[Run, Future[Outcome]] = {}

    def outcomes(self, runs: Iterable[Run]) -> dict[Run, Outcome]:
        wanted = list(runs)
        for run in wanted:
            if run not in self._started:
                self._started[run] = self.pool.submit(_perform, run, getattr(self.corpora, run.corpus))
        return {run: self._started[run].result() for run in wanted}


def fold_of(corpus: Labelled, fold: int) -> tuple[Labelled, Labelled]:
    training, testing = split(len(corpus.labels), FOLDS, SEED)[fold]
    return corpus.take(training), corpus.take(testing)


def _perform(run: Run, corpus: Labelled) -> Outcome:
    training, testing = parts = fold_of(corpus, run.fold)
    outcome = Outcome(Side(training.labels, []), Side(testing.labels, []))
    unit = unit_rows(training.counts)
    if run.model == BATCH:
        for side, part in zip(outcome, parts, strict=True):
            side.predicted.append(lifelong.predict_by_batch_centroids(unit, training.labels, part.counts))
        return outcome
    model, documents, chance = _model(run, corpus), rows(unit), np.random.default_rng(SEED)
    for done in range(1, lifelong.PASSES + 1):
        lifelong.train_once(model, documents, _mislabelled(training.labels, run.wrong, chance), chance)
        if run.fold == 0 or done == lifelong.PASSES:
            for side, part in zip(outcome, parts, strict=True):
                side.predicted.append(lifelong.predict(model, part.counts))
    return outcome


def _model(run: Run, corpus: Labelled) -> lifelong.Lifelong:
    if run.model == ONLINE:
        return lifelong.OnlineCentroid(corpus.counts.shape[1], corpus.classes)
    kind = lifelong.PaperThreeLM if run.leash else _Unleashed
    model = kind(corpus.counts.shape[1], corpus.classes, beta=run.reward)
    model.punishment = run.punishment / run.reward
    return model


def _mislabelled(labels: Labels, share: float, chance: np.random.Generator) -> Labels:
    """4.4.1: a wrong label is that of a random document of another class, so large classes are likelier."""
    given = labels.copy()
    waiting = np.flatnonzero(chance.random(len(labels)) < share) if share else labels[:0]
    while len(waiting):
        given[waiting] = chance.choice(labels, len(waiting))
        waiting = waiting[given[waiting] == labels[waiting]]
    return given
