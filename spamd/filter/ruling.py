"""What is to be done with a message, given its verdict: the headers, the subject tag, Junk, refusal."""

import math

from msgspec import Struct

from spamd.mail.splice import Spliced, splice
from spamd.settings.root import Settings
from spamd.verdict import REQUIRED, Verdict

_OURS = ("X-Spam-Status", "X-Spam-Flag", "X-Spam-Level")
_OBSERVING = "X-3LM-Status"
_MOST_STARS = 50


class Ruling(Struct, frozen=True):
    verdict: Verdict | None
    """None if judging failed. The message then passes untagged."""
    add: tuple[tuple[str, str], ...] = ()
    """Fields to put on top. A value may be folded, with a line feed and a tab."""
    remove: tuple[str, ...] = ()
    """Names of the incoming fields to drop."""
    subject_tag: str = ""
    junk: bool = False
    """Whoever files the message puts it into Junk."""
    refuse: bool = False

    def splice(self, raw: bytes) -> Spliced:
        return splice(raw, self.add, self.remove, self.subject_tag)

    def apply(self, raw: bytes) -> bytes:
        return b"".join(self.splice(raw))


def rule(verdict: Verdict | None, stamp: str, settings: Settings) -> Ruling:
    observing = settings.mode == "observe"
    if verdict is None:
        return Ruling(None, remove=() if observing else _OURS)
    status = f"{'Yes' if verdict.spam else 'No'}, score={shown(verdict.score)} required={REQUIRED}"
    if verdict.reasons:
        status += "\n\ttests=" + ",\n\t".join(name for name, _ in verdict.reasons)
    status += "\n\t" + stamp
    if observing:
        return Ruling(verdict, add=((_OBSERVING, status),))
    add = (("X-Spam-Status", status), ("X-Spam-Level", "*" * min(int(verdict.score), _MOST_STARS)))
    if not verdict.spam:
        return Ruling(verdict, add, _OURS)
    limit = settings.tagging.refuse_above
    refuse = limit is not None and verdict.score > limit
    return Ruling(verdict, (("X-Spam-Flag", "YES"), *add), _OURS, settings.tagging.subject_tag, True, refuse)


def shown(score: float) -> str:
    """A score to one decimal. Clients compare it with the threshold, so ham is never rounded up to that."""
    tenths = math.floor(score * 10)
    whole, tenth = divmod(abs(tenths), 10)
    return f"{'-' if tenths < 0 else ''}{whole}.{tenth}"
