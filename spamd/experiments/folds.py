"""Cross-validation on mail, as in 4.2.1 of the 3LM paper. Each model is trained as in its own paper."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from spamd.errors import SpamdError
from spamd.experiments import lifelong
from spamd.experiments.features import Flags, Keywords, Labels, matrix, rows, unit_rows
from spamd.experiments.neighbours import train_artc, train_knn
from spamd.filter.filter import Filter
from spamd.lesson import SITE, Kind
from spamd.mail.message import Message
from spamd.settings.root import Settings
from spamd.terms.words import text_of, word_counts


class Scores(NamedTuple):
    precision: float
    recall: float
    f1: float


def pooled(true: Flags, predicted: Flags) -> Scores:
    """Over all the decisions. Given a column for each class, this is the micro-average."""
    hits, claimed, members = (int(flags.sum()) for flags in (true & predicted, predicted, true))
    return Scores(hits / max(claimed, 1), hits / max(members, 1), 2 * hits / max(claimed + members, 1))


def macro(true: Flags, predicted: Flags) -> Scores:
    """The mean over the classes that have a member."""
    each = [pooled(true[:, c], predicted[:, c]) for c in np.flatnonzero(true.any(axis=0))]
    return Scores(*np.mean(each, axis=0).tolist())


def as_flags(labels: Labels, classes: int) -> Flags:
    """A column for each class."""
    flags: Flags = labels[:, None] == np.arange(classes)
    return flags


Fold = Callable[[Labels, Labels], Labels]
"""Trains a new model on the messages with the first indexes, and labels those with the second."""


def split(count: int, folds: int, seed: int) -> list[tuple[Labels, Labels]]:
    """The indexes for training and for testing in each fold, in random order."""
    if not 2 <= folds <= count:
        raise SpamdError(f"{count} messages cannot be split into {folds} folds")
    parts = np.array_split(np.random.default_rng(seed).permutation(count), folds)
    return [(np.concatenate(parts[:n] + parts[n + 1 :]), part) for n, part in enumerate(parts)]


def cross_validate(
    model: str, messages: Sequence[tuple[bytes, bool]], folds: int, seed: int
) -> dict[str, float]:
    """The errors in all folds, and precision, recall and F1 as means over ham and spam, as in the paper."""
    splits = split(len(messages), folds, seed)
    labels = np.array([spam for _, spam in messages], dtype=np.intp)
    fold = shipped_fold(messages) if model == "3lm" else _word_fold(model, messages, labels, seed)
    predicted = np.empty_like(labels)
    for training, testing in tqdm(splits, "Cross-validating", leave=False, unit="fold", disable=None):
        predicted[testing] = fold(training, testing)
    scores = macro(as_flags(labels, 2), as_flags(predicted, 2))
    return scores._asdict() | {"errors": int((predicted != labels).sum())}


def shipped_fold(messages: Sequence[tuple[bytes, bool]]) -> Fold:
    """The shipped model sees each message once, as it does in `spamd train`."""

    def fold(training: Labels, testing: Labels) -> Labels:
        filter = Filter(Settings())
        for n in training.tolist():
            raw, spam = messages[n]
            filter.teach(filter.lesson(filter.read(Message(raw)), SITE, Kind.TRAINING, spam, b"%d" % n))
        return np.array([filter.judge(filter.read(Message(messages[n][0]))).spam for n in testing], np.intp)

    return fold


def _word_fold(model: str, messages: Sequence[tuple[bytes, bool]], labels: Labels, seed: int) -> Fold:
    counts = matrix([word_counts(text_of(Message(raw))) for raw, _ in messages])

    def by_neighbours(training: Labels, testing: Labels) -> Labels:
        spam = labels[training, None] == 1
        keywords = Keywords(counts[training], spam)
        patterns = {"artc": train_artc, "knn": train_knn}[model](keywords.represent(counts[training]), spam)
        return patterns.predict(keywords.represent(counts[testing]))[:, 0].astype(np.intp)

    def by_representatives(training: Labels, testing: Labels) -> Labels:
        kind = lifelong.OnlineCentroid if model == "centroid" else lifelong.PaperThreeLM
        learner = kind(counts.shape[1], 2)
        documents, chance = rows(unit_rows(counts[training])), np.random.default_rng(seed)
        for _ in range(lifelong.PASSES):
            lifelong.train_once(learner, documents, labels[training], chance)
        return lifelong.predict(learner, counts[testing])

    return by_representatives if model in ("3lm-paper", "centroid") else by_neighbours
