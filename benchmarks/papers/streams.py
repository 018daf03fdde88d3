"""Section 4.3 of the 3LM paper: a stream of composed articles, and classes that appear late."""

from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from benchmarks.papers.corpora import Labelled
from benchmarks.papers.output import plot, table
from benchmarks.papers.runs import SEED, Runs, fold_of
from spamd.experiments.features import rows, unit_rows
from spamd.experiments.lifelong import PaperThreeLM, predict, train_once

_BATCH = 10_000
_BATCHES = 40
_LATE_CLASSES = 5
_PASSES_A_CLASS = 15


def streaming(runs: Runs, plots: Path) -> None:
    """4.3.1. Each batch of the stream is measured before it is learned."""
    corpus, chance = runs.corpora.reuters, np.random.default_rng(SEED)
    training, testing = fold_of(corpus, 0)
    model = PaperThreeLM(corpus.counts.shape[1], corpus.classes)
    measured = []
    for _ in range(_BATCHES + 1):
        batch = _compose(training, chance)
        if model.seen.any():
            measured.append([_accuracy(model, batch), _accuracy(model, testing)])
        train_once(model, rows(unit_rows(batch.counts)), batch.labels, chance)
    learned = _BATCH * np.arange(1, _BATCHES + 1)
    table(
        "4.3.1, streaming: accuracy",
        ["Articles learned", "On the stream", "On real testing articles"],
        [[f"{learned[n]:,}", *measured[n]] for n in (0, 9, -1)],
    )
    with plot(plots / "streaming.png", "Streaming", "Articles learned, thousands", "Accuracy") as panel:
        panel.plot(learned / 1000, measured, label=["The stream", "Real testing articles"])


def classes(runs: Runs, plots: Path) -> None:
    """4.3.2. Each stage takes as many passes, so its length is in proportion to its documents."""
    corpus, chance = runs.corpora.reuters, np.random.default_rng(SEED)
    ranks = np.argsort(np.argsort(-np.bincount(corpus.labels)))
    ranked = Labelled(unit_rows(corpus.counts), ranks[corpus.labels])
    model = PaperThreeLM(corpus.counts.shape[1], _LATE_CLASSES)
    curve: list[tuple[float, float]] = []
    learned, lines = 0, []
    for count in range(1, _LATE_CLASSES + 1):
        stage = ranked.take(np.flatnonzero(ranked.labels < count))
        documents, start = rows(stage.counts), len(curve)
        curve.append((learned / 1000, _accuracy(model, stage)))
        for _ in range(_PASSES_A_CLASS):
            train_once(model, documents, stage.labels, chance)
            learned += len(documents)
            curve.append((learned / 1000, _accuracy(model, stage)))
        lines.append([count, f"{len(documents):,}", curve[start][1], curve[-1][1]])
    table(
        "4.3.2, added classes: training accuracy",
        ["Classes", "Articles", "When the class appears", f"{_PASSES_A_CLASS} passes later"],
        lines[1:],
    )
    with plot(
        plots / "added-classes.png", "Added classes", "Articles learned, thousands", "Training accuracy"
    ) as panel:
        panel.plot(*zip(*curve, strict=True))


def _compose(source: Labelled, chance: np.random.Generator) -> Labelled:
    """Articles with the class and the length of a real one, and words drawn from all of that class."""
    models = source.take(chance.integers(len(source.labels), size=_BATCH))
    article = np.repeat(np.arange(_BATCH), models.counts.sum(axis=1).astype(int))
    words, topics = np.empty_like(article), models.labels[article]
    for c in np.unique(models.labels):
        members, wanted = source.counts[source.labels == c], topics == c
        words[wanted] = chance.choice(members.indices.repeat(members.data.astype(int)), wanted.sum())
    counts = csr_array((np.ones(len(words), np.float32), (article, words)), shape=models.counts.shape)
    return Labelled(counts, models.labels)


def _accuracy(model: PaperThreeLM, part: Labelled) -> float:
    return float((predict(model, part.counts) == part.labels).mean())
