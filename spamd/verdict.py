"""A verdict: what the filter makes of one message for one user."""

from msgspec import Struct

REQUIRED = 5.0
"""The score from which a message is spam. It is SpamAssassin's, so that rules written for that work."""

_CLEARLY = 1.0


class Verdict(Struct, frozen=True):
    score: float
    reasons: tuple[tuple[str, float], ...] = ()
    """What was added to the shared model's score: a name fit for a header, and its points."""

    @property
    def spam(self) -> bool:
        return self.score >= REQUIRED

    @property
    def label(self) -> str:
        return label(self.spam)

    def adjusted(self, reason: str, points: float) -> Verdict:
        return Verdict(self.score + points, (*self.reasons, (reason, points)))

    def leaning(self, reason: str, spam: bool, reach: float) -> Verdict:
        """Moved toward one side by at most `reach`, and no further than is needed to be clearly there."""
        sign = 1 if spam else -1
        points = min(reach, _CLEARLY - sign * (self.score - REQUIRED))
        return self.adjusted(reason, sign * points) if points > 0 else self


def label(spam: bool) -> str:
    return "spam" if spam else "ham"
