"""Tables 1 and 2 of the ART-C 2A paper: seven binary tasks on the ModLewis split of Reuters-21578."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.papers.output import table
from benchmarks.papers.runs import Runs
from spamd.experiments.features import Keywords, matrix
from spamd.experiments.folds import Scores, macro, pooled
from spamd.experiments.neighbours import train_artc, train_knn
from spamd.replay.measures import mcnemar
from spamd.terms.words import word_counts

_PUBLISHED = {
    "earn": (0.911, 0.903, "no"),
    "acq": (0.858, 0.891, "yes"),
    "money-fx": (0.717, 0.736, "no"),
    "grain": (0.436, 0.385, "yes"),
    "crude": (0.737, 0.725, "no"),
    "trade": (0.798, 0.821, "no"),
    "interest": (0.513, 0.562, "no"),
}
"""F1 of ART-C 2A and of kNN, and whether they differ at the 0.05 level."""
_PUBLISHED_AVERAGES = {"Micro-average": (pooled, (0.820, 0.827)), "Macro-average": (macro, (0.710, 0.718))}
_METHODS = {"ART-C 2A": (train_artc, "97.1", "26.4"), "kNN": (train_knn, "none", "315.8")}


def artc(runs: Runs, plots: Path) -> None:
    articles = [it for it in runs.corpora.articles if _PUBLISHED.keys() & it.topics]
    counts = matrix([word_counts(it.text) for it in articles])
    classes = np.array([[topic in it.topics for topic in _PUBLISHED] for it in articles])
    splits = np.array([it.split for it in articles])
    documents = Keywords(counts[splits == "TRAIN"], classes[splits == "TRAIN"]).represent(counts)
    training, testing = ((splits == name) & (np.diff(documents.indptr) > 0) for name in ("TRAIN", "TEST"))

    true, predictions, times = classes[testing], [], []
    for name, (train, their_training, their_testing) in _METHODS.items():
        start = time.process_time()
        patterns = train(documents[training], classes[training])
        trained = time.process_time()
        predictions.append(patterns.predict(documents[testing]))
        tested = time.process_time()
        times.append(
            [name, f"{trained - start:.2f} ({their_training})", f"{tested - trained:.3f} ({their_testing})"]
        )

    lines = []
    for c, (topic, (*theirs, differ)) in enumerate(_PUBLISHED.items()):
        scores = [pooled(true[:, c], predicted[:, c]) for predicted in predictions]
        p = mcnemar(*(predicted[:, c] != true[:, c] for predicted in predictions))
        sizes = f"{classes[training, c].sum():,} / {true[:, c].sum():,}"
        lines.append([topic, sizes, *_cells(scores, theirs), f"{'yes' if p < 0.05 else 'no'} ({differ})"])
    for name, (average, published) in _PUBLISHED_AVERAGES.items():
        lines.append([name, "", *_cells([average(true, it) for it in predictions], published), ""])
    table(
        f"Table 1: {training.sum():,} training and {testing.sum():,} testing articles",
        [
            "Class",
            "Training / testing",
            "ART-C 2A: P",
            "R",
            "F1",
            "kNN: P",
            "R",
            "F1",
            "McNemar: they differ",
        ],
        lines,
    )
    table("Table 2: seconds of CPU", ["Classifier", "Training", "Testing"], times)


def _cells(scores: Sequence[Scores], published: Sequence[float]) -> list[object]:
    return [
        cell
        for (precision, recall, f1), theirs in zip(scores, published, strict=True)
        for cell in (precision, recall, f"{f1:.3f} ({theirs:.3f})")
    ]
