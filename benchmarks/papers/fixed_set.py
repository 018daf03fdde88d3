"""Sections 4.2 and 4.4 of the 3LM paper: Table 1, the learning curves, and robustness."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.papers.output import plot, table
from benchmarks.papers.runs import BATCH, FOLDS, ONLINE, SEED, THREELM, Run, Runs, Side
from spamd.experiments.folds import Scores, as_flags, cross_validate, macro
from spamd.experiments.lifelong import PASSES

_PASSES = range(1, PASSES + 1)
_CORPORA = {"reuters": "Reuters-21578", "trec": "TREC07p"}
_TABLE_1 = {
    "reuters": {
        BATCH: (".699", ".797", ".611", ".691"),
        ONLINE: (".837", ".843", ".762", ".800"),
        THREELM: (".983", ".899", ".869", ".890"),
    },
    "trec": {
        BATCH: (".895", ".898", ".877", ".888"),
        ONLINE: (".876", ".831", ".818", ".824"),
        THREELM: (".998", ".967", ".964", ".966"),
    },
}
"""The paper's F1 in training, and its precision, recall and F1 in testing."""


def reuters(runs: Runs, plots: Path) -> None:
    _table1(runs, "reuters")
    _learning_curves(runs, "reuters", plots)


def trec(runs: Runs, plots: Path) -> None:
    _table1(runs, "trec")
    _learning_curves(runs, "trec", plots)
    found = runs.outcomes(Run(BATCH, "trec_source", fold) for fold in range(FOLDS))
    scores, _ = _scores([outcome.testing for outcome in found.values()])
    table("The batch centroid on the undecoded messages", ["Precision", "Recall", "F1"], [scores])


def shipped(runs: Runs, plots: Path) -> None:
    figures = cross_validate("3lm", runs.corpora.messages, FOLDS, SEED)
    table(
        "The shipped model on the same folds of TREC07p",
        ["Precision", "Recall", "F1", "Errors"],
        [[*(f"{figures[name]:.4f}" for name in Scores._fields), figures["errors"]]],
    )


def errors(runs: Runs, plots: Path) -> None:
    shares, models = (0.0, 0.1, 0.2, 0.3), (THREELM, ONLINE)
    found = runs.outcomes(Run(model, wrong=share) for model in models for share in shares)
    accuracies = {
        model: [found[Run(model, wrong=share)].testing.accuracies[-1] for share in shares] for model in models
    }
    table(
        "4.4.1, feedback errors: testing accuracy",
        ["Wrong labels", *(f"{share:.0%}" for share in shares)],
        [[model, *line] for model, line in accuracies.items()],
    )
    with plot(
        plots / "feedback-errors.png", "Feedback errors", "Wrong labels, %", "Testing accuracy"
    ) as panel:
        for model, line in accuracies.items():
            panel.plot(100 * np.array(shares), line, "o-", label=model)


def rates(runs: Runs, plots: Path) -> None:
    pairs = [(0.0001, 0.0001), (0.001, 0.001), (0.01, 0.01), (0.01, 0.001), (0.001, 0.01)]
    named = {f"+{up}, -{down}": Run(reward=up, punishment=down) for up, down in pairs}
    _compare(runs, named, "4.4.2", "Learning rates", plots / "learning-rates.png")


def stopwords(runs: Runs, plots: Path) -> None:
    kept = Run(corpus="reuters_with_stop_words")
    named = {"Removed": Run(), "Kept": kept, "Kept, no leash": kept._replace(leash=False)}
    _compare(runs, named, "4.4.3", "Stop words", plots / "stop-words.png")


def _table1(runs: Runs, corpus: str) -> None:
    published = _TABLE_1[corpus]
    found = runs.outcomes(Run(model, corpus, fold) for model in published for fold in range(FOLDS))
    lines = []
    for model, theirs in published.items():
        folds = [found[Run(model, corpus, fold)] for fold in range(FOLDS)]
        training, trained = _scores([fold.training for fold in folds])
        testing, tested = _scores([fold.testing for fold in folds])
        ours = [f"{it:.3f} (0{their})" for it, their in zip((training.f1, *testing), theirs, strict=True)]
        lines.append([model, *ours, trained, tested])
    selection = getattr(runs.corpora, corpus)
    table(
        f"Table 1, {_CORPORA[corpus]}: {len(selection.labels):,} documents, {selection.classes} classes",
        ["Classifier", "Training F1", "Precision", "Recall", "F1", "Training micro-F1", "Micro-F1"],
        lines,
    )


def _learning_curves(runs: Runs, corpus: str, plots: Path) -> None:
    found = runs.outcomes(Run(model, corpus) for model in (THREELM, ONLINE))
    with plot(plots / f"learning-{corpus}.png", _CORPORA[corpus], "Passes", "Accuracy") as panel:
        for n, (run, (training, testing)) in enumerate(found.items()):
            panel.plot(_PASSES, training.accuracies, f"C{n}--", label=f"{run.model}, training")
            panel.plot(_PASSES, testing.accuracies, f"C{n}-", label=f"{run.model}, testing")


def _compare(runs: Runs, named: dict[str, Run], section: str, title: str, file: Path) -> None:
    found = dict(zip(named, runs.outcomes(named.values()).values(), strict=True))
    table(
        f"{section}, {title.lower()}",
        [title, "Training accuracy", "Testing accuracy", "Testing F1"],
        [
            [name, it.training.accuracies[-1], it.testing.accuracies[-1], _scores([it.testing])[0].f1]
            for name, it in found.items()
        ],
    )
    with plot(file, title, "Passes", "Testing accuracy") as panel:
        for name, outcome in found.items():
            panel.plot(_PASSES, outcome.testing.accuracies, label=name)


def _scores(sides: Sequence[Side]) -> tuple[Scores, float]:
    """The macro-averages and micro-F1, over all folds' decisions. Micro-F1 here equals accuracy."""
    true = np.concatenate([side.true for side in sides])
    predicted = np.concatenate([side.predicted[-1] for side in sides])
    classes = int(true.max()) + 1
    return macro(as_flags(true, classes), as_flags(predicted, classes)), float((true == predicted).mean())
