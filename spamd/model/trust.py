"""How far one user's lessons can be relied on, and how much of the shared model they may move."""

from msgspec import Struct

from spamd.learning import tuning
from spamd.lesson import Kind, Lesson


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
        against = margin is not None and lesson.agreement(margin) < -tuning.SURE_MARGIN
        against = against and lesson.kind is not Kind.PROVISIONAL
        first, most = tuning.CONTRADICTION_LESSONS
        self.contradiction += (against - self.contradiction) / min(self.lessons + first, most)
        self.lessons += 1
        if lesson.kind is Kind.CORRECTION:
            self.unseen_junk = self.unseen_junk + 1 if lesson.spam else 0
        elif lesson.kind is Kind.CONFIRMATION and lesson.spam:
            self.unseen_junk = 0
        if (day := int(lesson.time // 86400)) != self.day:
            self.day, self.steps_today = day, 0.0

    def of(self, kind: Kind) -> tuple[float, float]:
        """The weight of this user's next lesson, and the probability that its label is wrong."""
        weight, doubt = tuning.LESSONS.get(kind, tuning.OUTRIGHT_LESSON)
        excess = max(0.0, self.contradiction - tuning.USUAL_CONTRADICTION)
        doubt = min(tuning.MOST_DOUBT, doubt + tuning.DISTRUST_OF_LABEL * excess)
        return weight / (1 + tuning.DISTRUST_OF_WEIGHT * excess), doubt

    @property
    def erratic(self) -> bool:
        return self.contradiction > tuning.ERRATIC

    @property
    def caution(self) -> float:
        """Points taken off this user's scores: ham in a Junk folder that is never opened is lost."""
        square = self.unseen_junk**2
        return tuning.MOST_CAUTION * square / (square + tuning.HALF_CAUTION_DRAGS**2)
