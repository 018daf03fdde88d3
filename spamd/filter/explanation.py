"""Why a message got its score."""

from operator import itemgetter

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from spamd.terms.document import Document
from spamd.terms.trace import attribute
from spamd.verdict import Verdict


class Clue(Struct, frozen=True):
    kind: str
    """word, link, header, attachment, signal or plugin; rule for a reason; rest for all lesser clues
    together; base for the score of a message that the model knows nothing about."""
    text: str
    points: float


class Explanation(Struct, frozen=True):
    verdict: Verdict
    clues: list[Clue]
    """From the most spam-like to the most ham-like, then rest and base. Their points add up to the score."""


def explain(document: Document, verdict: Verdict, points: NDArray[np.float64], most: int) -> Explanation:
    """`points` has the part of each of the document's terms."""
    by_origin = attribute(document, points)
    ranked = sorted(by_origin.items(), key=itemgetter(1), reverse=True)
    clues = [Clue(*origin, part) for origin, part in ranked[:most] if part > 0]
    clues += [Clue(*origin, part) for origin, part in ranked[max(0, len(ranked) - most) :] if part < 0]
    rest = Clue("rest", f"{len(ranked) - len(clues)} lesser clues", points.sum().item() - _sum(clues))
    clues = [*sorted(clues + [Clue("rule", *reason) for reason in verdict.reasons], key=_weight), rest]
    return Explanation(
        verdict, [*clues, Clue("base", "the score without evidence", verdict.score - _sum(clues))]
    )


def _weight(clue: Clue) -> float:
    return -clue.points


def _sum(clues: list[Clue]) -> float:
    return sum(clue.points for clue in clues)
