"""Precision, recall and F1 for any number of classes."""

from typing import NamedTuple

import numpy as np

from spamd.experiments.features import Flags, Labels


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
