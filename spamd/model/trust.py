"""How far one user's lessons can be relied on, and how much of the shared model they may move."""

from msgspec import Struct

from spamd.lesson import Kind, Lesson

DAILY_STEPS = 10.0
"""Among several users, each may move the shared model by this many full steps a day."""
SURE_MARGIN = 3.0
"""From this margin on, the model counts as sure."""

_WEIGHT = {Kind.CORRECTION: 1.0, Kind.TRAINING: 1.0, Kind.CONFIRMATION: 1.0, Kind.PROVISIONAL: 0.5}
_DOUBT = {Kind.CORRECTION: 0.005, Kind.TRAINING: 0.005, Kind.CONFIRMATION: 0.15, Kind.PROVISIONAL: 0.25}
_USUAL_CONTRADICTION = 0.005
"""The share of a careful user's lessons that contradict a sure model."""
_MOST_CAUTION = 1.2
_HALF_CAUTION_DRAGS = 50


class Trust(Struct, array_like=True):
    lessons: int = 0
    contradiction: float = 0.0
    """The recent share of lessons that went against a sure model."""
    unseen_junk: int = 0
    """Spam drags since the user last showed that they look into Junk."""
    day: int = 0
    steps_today: float = 0.0

    def note(self, lesson: Lesson, margin: float | None) -> None:
        """Take in a lesson, of a message with this margin; None if the model knew it well."""
        against = margin is not None and lesson.agreement(margin) < -SURE_MARGIN
        against = against and lesson.kind is not Kind.PROVISIONAL
        self.contradiction += (against - self.contradiction) / min(self.lessons + 200, 500)
        self.lessons += 1
        if lesson.kind is Kind.CORRECTION:
            self.unseen_junk = self.unseen_junk + 1 if lesson.spam else 0
        elif lesson.kind is Kind.CONFIRMATION and lesson.spam:
            self.unseen_junk = 0
        if (day := int(lesson.time // 86400)) != self.day:
            self.day, self.steps_today = day, 0.0

    def trust(self, kind: Kind) -> tuple[float, float]:
        """The weight of this user's next lesson, and the probability that its label is wrong."""
        excess = max(0.0, self.contradiction - _USUAL_CONTRADICTION)
        return _WEIGHT[kind] / (1 + 30 * excess), min(0.4, _DOUBT[kind] + 1.5 * excess)

    @property
    def erratic(self) -> bool:
        return self.contradiction > 4 * _USUAL_CONTRADICTION

    @property
    def caution(self) -> float:
        """Points taken off this user's scores: ham in a Junk folder that is never opened is lost."""
        return _MOST_CAUTION * self.unseen_junk**2 / (self.unseen_junk**2 + _HALF_CAUTION_DRAGS**2)
