"""How the plugins' adjustments make one verdict. The order of the plugins does not matter to it."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from spamd.plugin import Adjustment, Decision, Points
from spamd.verdict import REQUIRED, Verdict

MARGIN = 2.0
"""How far past the threshold a decision puts the score."""
MOST_POINTS = 100.0
_MOST_ADJUSTMENTS = 50


def checked(answer: object) -> list[Adjustment]:
    """What a plugin returned, with reasons that are fit for a header."""
    if answer is None or answer == []:
        return []
    answers = answer if isinstance(answer, list | tuple) else [answer]
    return [_fit(it) for it in answers[:_MOST_ADJUSTMENTS]]


def _fit(answer: object) -> Adjustment:
    if not isinstance(answer, Points | Decision):
        raise TypeError(f"it returned {type(answer).__name__}, not Points, Decision or None")
    return replace(answer, reason=re.sub(r"[^A-Z0-9]+", "_", answer.reason.upper())[:60] or "PLUGIN")


def adjusted(verdict: Verdict, adjustments: Sequence[Adjustment]) -> Verdict:
    decisions = []
    for adjustment in adjustments:
        if isinstance(adjustment, Points):
            points = max(-MOST_POINTS, min(float(adjustment.points), MOST_POINTS))
            verdict = verdict.adjusted(adjustment.reason, points)
        else:
            decisions.append(adjustment)
    if not decisions:
        return verdict
    final = max(decisions, key=lambda decision: (decision.explicit, not decision.spam))
    score = max(verdict.score, REQUIRED + MARGIN) if final.spam else min(verdict.score, REQUIRED - MARGIN)
    if score == verdict.score and any(name == final.reason for name, _ in verdict.reasons):
        return verdict
    return verdict.adjusted(final.reason, score - verdict.score)
