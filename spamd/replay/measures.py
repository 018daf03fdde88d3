"""The measures of the TREC spam track, with 95% confidence intervals. Spam is the positive class."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamd.replay.run import Outcome

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

_RESAMPLES = 200
_Z = 1.959964


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


class Results:
    """The outcomes of one replay."""

    def __init__(self, outcomes: Sequence[Outcome]) -> None:
        self.spam: Flags = np.array([outcome.spam for outcome in outcomes], dtype=bool)
        self.judged_spam: Flags = np.array([outcome.judged_spam for outcome in outcomes], dtype=bool)
        self.scores: Floats = np.array([outcome.score for outcome in outcomes], dtype=float)
        self.wrong: Flags = self.spam != self.judged_spam
        self.first_contact: Flags = np.array([outcome.first_contact for outcome in outcomes], dtype=bool)

    def counts(self) -> dict[str, int]:
        return {
            "messages": len(self.spam),
            "ham": int((~self.spam).sum()),
            "spam": int(self.spam.sum()),
            "errors": int(self.wrong.sum()),
            "ham_misfiled": int((self.wrong & ~self.spam).sum()),
            "spam_missed": int((self.wrong & self.spam).sum()),
            "first_contacts": int(self.first_contact.sum()),
            "first_contacts_misfiled": int((self.wrong & self.first_contact).sum()),
        }

    def estimates(self) -> dict[str, Estimate]:
        """Every measure; none if a class is absent. Rates have Wilson's interval, the rest a bootstrap's."""
        counts = self.counts()
        ham, spam, misfiled, missed = (
            counts[name] for name in ("ham", "spam", "ham_misfiled", "spam_missed")
        )
        if not ham or not spam:
            return {}
        chance = np.random.default_rng(0)
        by_score = self._by_score()

        def measure(by_score: Floats, misfiled: int, missed: int) -> dict[str, float]:
            return _ranking_measures(by_score) | _filing_measures(ham, spam, misfiled, missed)

        resampled = [
            measure(
                np.array(
                    [chance.multinomial(int(row.sum()), row / row.sum()) for row in by_score], dtype=float
                ),
                chance.binomial(ham, misfiled / ham),
                chance.binomial(spam, missed / spam),
            )
            for _ in range(_RESAMPLES)
        ]
        estimates = {
            "ham_misfiled_percent": _wilson(misfiled, ham, 100),
            "spam_missed_percent": _wilson(missed, spam, 100),
        }
        for name, value in measure(by_score, misfiled, missed).items():
            low, high = np.percentile([sample[name] for sample in resampled], [2.5, 97.5]).tolist()
            estimates[name] = Estimate(value, low, high)
        caught = spam - missed
        return estimates | {"precision": _wilson(caught, caught + misfiled), "recall": _wilson(caught, spam)}

    def roc(self) -> tuple[Floats, Floats]:
        """The shares of ham misfiled and of spam missed, as the threshold rises."""
        return _roc(self._by_score())

    def _by_score(self) -> Floats:
        """Rows of ham and of spam counts by rising score. A run of one class is one column: no measure can
        tell its scores apart, and resampling then costs the errors, not the messages."""
        _, rank = np.unique(self.scores, return_inverse=True)
        ham, spam = np.bincount(rank, ~self.spam), np.bincount(rank, self.spam)
        kind = (ham > 0) + 2 * (spam > 0)
        starts = np.flatnonzero(np.r_[True, (kind[1:] != kind[:-1]) | (kind[1:] == 3)])
        return np.add.reduceat(np.array([ham, spam], dtype=float), starts, axis=1)


def mcnemar(first_wrong: Flags, second_wrong: Flags) -> float:
    """The exact two-sided p-value that two classifiers, judged on the same documents, err equally often."""
    from scipy.stats import binomtest  # Slow to import.

    only_first, only_second = (
        int((first_wrong & ~second_wrong).sum()),
        int((second_wrong & ~first_wrong).sum()),
    )
    return float(binomtest(only_first, only_first + only_second).pvalue) if only_first + only_second else 1.0


def _roc(by_score: Floats) -> tuple[Floats, Floats]:
    ham_below, spam_below = (np.r_[0.0, row.cumsum()] / row.sum() for row in by_score)
    return 1 - ham_below, spam_below


def _ranking_measures(by_score: Floats) -> dict[str, float]:
    misfiled, missed = _roc(by_score)
    return {
        "one_minus_roca_percent": 100 * abs(float(np.trapezoid(missed, misfiled))),
        "spam_missed_percent_at_0_1": 100 * float(missed[np.argmax(misfiled <= 0.001 + 1e-12)]),
    }


def _filing_measures(ham: int, spam: int, misfiled: int, missed: int) -> dict[str, float]:
    mean_logit = (_logit(misfiled, ham) + _logit(missed, spam)) / 2
    caught = spam - missed
    return {
        "lam_percent": 100 / (1 + math.exp(-mean_logit)),
        "f1": 2 * caught / (2 * caught + misfiled + missed),
    }


def _logit(errors: int, total: int) -> float:
    """None or all would be infinite, so there half a message counts the other way."""
    share = min(max(errors, 0.5), total - 0.5) / total
    return math.log(share / (1 - share))


def _wilson(hits: int, total: int, scale: float = 1) -> Estimate:
    if not total:
        return Estimate(0.0, 0.0, scale)
    centre = (hits + _Z**2 / 2) / (total + _Z**2)
    reach = _Z * math.sqrt(hits * (total - hits) / total + _Z**2 / 4) / (total + _Z**2)
    return Estimate(scale * hits / total, scale * max(0.0, centre - reach), scale * min(1.0, centre + reach))


_TITLES = {
    "ham_misfiled_percent": "Ham misfiled, %",
    "spam_missed_percent": "Spam missed, %",
    "lam_percent": "lam%",
    "one_minus_roca_percent": "(1-ROCA)%",
    "spam_missed_percent_at_0_1": "Spam missed at 0.1% ham misfiled, %",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
}


def rows(counts: dict[str, int], estimates: dict[str, Estimate]) -> list[tuple[str, str, str]]:
    """A title, a figure and a remark for each measure."""
    table = [
        ("Messages", f"{counts['messages']:,}", f"{counts['ham']:,} ham, {counts['spam']:,} spam"),
        ("Errors", f"{counts['errors']:,}", ""),
        ("Ham misfiled", f"{counts['ham_misfiled']:,}", ""),
        (
            "Ham misfiled on first contact",
            f"{counts['first_contacts_misfiled']:,}",
            f"of {counts['first_contacts']:,} from a new sender or list",
        ),
        ("Spam missed", f"{counts['spam_missed']:,}", ""),
    ]
    for name, title in _TITLES.items() if estimates else ():
        value, low, high = estimates[name]
        table.append((title, f"{value:.4f}", f"95%: {low:.4f} to {high:.4f}"))
    return table


def as_dict(counts: dict[str, int], estimates: dict[str, Estimate]) -> dict[str, Any]:
    """Measures that need both classes are None where one is absent."""
    values = {name: estimates[name].value if estimates else None for name in _TITLES}
    return {**counts, **values, "intervals": {name: [e.low, e.high] for name, e in estimates.items()}}
