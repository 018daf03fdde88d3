"""A simulated user with one mailbox. They move and read mail; the feedback rules say what that teaches."""

import heapq
import itertools
import random
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from spamd.feedback.policy import DAY, PASSED_OVER_MESSAGES, Whereabouts, decide
from spamd.feedback.record import Habits, Record
from spamd.lesson import Kind
from spamd.replay.learners import Learner
from spamd.settings.learning import Learning
from spamd.terms.document import Document

SECONDS_A_MESSAGE = DAY / 800

_UNREAD = Whereabouts(good_copies=1, home=True)
_READ = replace(_UNREAD, read=True)
_ANSWERED = replace(_READ, marked=True)
_IN_JUNK = Whereabouts(junk=True)


class Behaviour(Struct, frozen=True):
    """Delays are counted in messages."""

    feedback: Literal["drags", "full", "mistakes"] = "drags"
    correction_delay: int = 0
    confirmation_delay: int = 800
    reported: float = 1.0
    """The share of mistakes that the user corrects."""
    wrong: float = 0.0
    """The share of messages about which the user is wrong."""
    junk_until: int | None = None
    """After this many messages the user never opens Junk again."""
    seed: int = 0


@dataclass
class Held:
    """A message in the mailbox."""

    document: Document
    record: Record
    where: Whereabouts
    believed_spam: bool


class User:
    def __init__(self, learner: Learner, behaviour: Behaviour) -> None:
        self.learner = learner
        self.behaviour = behaviour
        self.habits = Habits()
        self.count = 0
        """How many messages have come."""
        self._settle = 0 if behaviour.feedback == "full" else behaviour.confirmation_delay
        self._rules = Learning(behaviour.feedback != "mistakes", self._settle * SECONDS_A_MESSAGE / 3600)
        self._chance = random.Random(behaviour.seed)
        self._inbox: deque[Held] = deque(maxlen=PASSED_OVER_MESSAGES)
        self._plans: list[tuple[int, int, Callable[[Held], None], Held]] = []
        self._order = itertools.count()

    @property
    def now(self) -> float:
        return self.count * SECONDS_A_MESSAGE

    def receive(self, document: Document, judged_spam: bool, spam: bool) -> Held:
        """A message is filed, and the user forms a view of it."""
        behaviour = self.behaviour
        wrong, reported = self._chance.random() < behaviour.wrong, self._chance.random() < behaviour.reported
        held = Held(document, Record(judged_spam), _IN_JUNK if judged_spam else _UNREAD, spam != wrong)
        self.observe(held)
        if not judged_spam:
            self._inbox.append(held)
        if reported and held.believed_spam != judged_spam:
            self._plan(behaviour.correction_delay, self.correct, held)
        if behaviour.feedback != "mistakes":
            self._plan(self._settle, self._look_at, held)
        return held

    def act(self) -> None:
        """Do what is due before the next message comes."""
        while self._plans and self._plans[0][0] <= self.count:
            _, _, action, held = heapq.heappop(self._plans)
            action(held)

    def correct(self, held: Held) -> None:
        """Drag a message to where the user believes it belongs."""
        if held.where.junk == held.believed_spam or (held.where.junk and not self._opens_junk):
            return
        held.where = _IN_JUNK if held.believed_spam else _READ
        self.observe(held)

    def observe(self, held: Held) -> None:
        """Do as the watcher does when it sees a message."""
        held.record, self.habits, teaching = decide(
            held.record, held.where, self.habits, self.now, self._rules
        )
        if teaching:
            self.learner.teach(held.document, teaching, self.now)
            if teaching.kind is Kind.CORRECTION:
                for other in self._inbox:
                    self.observe(other)

    @property
    def _opens_junk(self) -> bool:
        return self.behaviour.junk_until is None or self.count <= self.behaviour.junk_until

    def _look_at(self, held: Held) -> None:
        if not held.where.junk:
            held.where = _ANSWERED if self.behaviour.feedback == "full" else _READ
        elif self._opens_junk:
            self.habits = Habits(self.habits.corrected, self.now)
        self.observe(held)

    def _plan(self, delay: int, action: Callable[[Held], None], held: Held) -> None:
        heapq.heappush(self._plans, (self.count + delay, next(self._order), action, held))
