"""Why a message got its score."""

from msgspec import Struct

from spamd.verdict import Verdict


class Clue(Struct, frozen=True):
    kind: str
    """Where it is from: word, link, header, markup, plugin, rule, or base for the score of no evidence."""
    text: str
    points: float


class Explanation(Struct, frozen=True):
    verdict: Verdict
    clues: list[Clue]
    """From the most spam-like to the most ham-like. Their points add up to the score."""
