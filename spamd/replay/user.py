"""A simulated user with one mailbox. They move and read mail; the feedback rules say what that teaches."""

import heapq
import itertools
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Literal

from msgspec import Struct

from spamd.feedback import policy
from spamd.feedback.policy import DAY, PASSED_OVER_MESSAGES, Consequence
from spamd.feedback.record import Habits, Record
from spamd.feedback.whereabouts import Standing, whereabouts
from spamd.lesson import Kind
from spamd.mailstore.roles import Role
from spamd.mailstore.store import Flag
from spamd.replay.learners import Learner
from spamd.settings.tables import Learning
from spamd.terms.document import Document

SECONDS_A_MESSAGE = DAY / 800

_ANSWERED = Flag.SEEN | Flag.ANSWERED
_whereabouts = cache(lambda copy: whereabouts([copy], first=False))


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


@dataclass(eq=False)
class Held:
    """A message in the mailbox."""

    document: Document
    record: Record
    believed_spam: bool
    role: Role | None = None
    flags: Flag = Flag.NONE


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
        self._waiting: dict[Held, None] = {}
        """In the Inbox, oldest first."""
        self._plans: list[tuple[int, int, Callable[[Held], None], Held]] = []
        self._order = itertools.count()

    @property
    def now(self) -> float:
        return self.count * SECONDS_A_MESSAGE

    def receive(self, document: Document, judged_spam: bool, spam: bool) -> Held:
        """A message is filed, and the user forms a view of it."""
        behaviour = self.behaviour
        wrong, reported = self._chance.random() < behaviour.wrong, self._chance.random() < behaviour.reported
        held = Held(document, Record(judged_spam), spam != wrong)
        self.place(held, Role.JUNK if judged_spam else Role.INBOX, Flag.NONE)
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
        in_junk = held.role is Role.JUNK
        if in_junk != held.believed_spam and (self._opens_junk or not in_junk):
            self.place(held, Role.INBOX if in_junk else Role.JUNK, Flag.SEEN)

    def place(self, held: Held, role: Role, flags: Flag) -> None:
        """Move or flag a message, and do as the watcher does when it sees that."""
        where = _whereabouts(Standing(role, flags, held.flags if role is held.role else None))
        held.role, held.flags = role, flags
        decision = policy.decide(held.record, where, self.habits, self.now, self._rules)
        self._follow(held, decision)
        if policy.waits_in(held.record, where) is Role.INBOX:
            self._waiting[held] = None
        else:
            self._waiting.pop(held, None)
        if decision.teaching and decision.teaching.kind is Kind.CORRECTION:
            earlier = (it for it in reversed(self._waiting) if it.record.since < self.now)
            for other in list(itertools.islice(earlier, PASSED_OVER_MESSAGES))[::-1]:
                where = _whereabouts(Standing(Role.INBOX, other.flags, other.flags))
                self._follow(other, policy.pass_over(other.record, where, self.habits))
                del self._waiting[other]

    @property
    def _opens_junk(self) -> bool:
        return self.behaviour.junk_until is None or self.count <= self.behaviour.junk_until

    def _follow(self, held: Held, decision: Consequence) -> None:
        held.record, self.habits, teaching = decision
        if teaching:
            self.learner.teach(held.document, teaching, self.now)

    def _look_at(self, held: Held) -> None:
        if held.role is not Role.JUNK:
            self.place(held, Role.INBOX, _ANSWERED if self.behaviour.feedback == "full" else Flag.SEEN)
            return
        if self._opens_junk:
            # They open some old message there, and leave this one as it is.
            self.place(Held(held.document, Record(junked=True), True, Role.JUNK), Role.JUNK, Flag.SEEN)
        self.place(held, Role.JUNK, held.flags)

    def _plan(self, delay: int, action: Callable[[Held], None], held: Held) -> None:
        heapq.heappush(self._plans, (self.count + delay, next(self._order), action, held))
