"""What is to be done with a message, given its verdict: the headers, the subject tag, Junk, refusal."""

import math

from msgspec import Struct

from spamd.envelope import Findings
from spamd.filter.stamp import verdict_id
from spamd.mail.splice import Spliced, splice
from spamd.settings.root import Settings
from spamd.verdict import REQUIRED, Verdict

_OURS = ("X-Spam-Status", "X-Spam-Flag", "X-Spam-Level")
_OBSERVING = "X-3LM-Status"
_MOST_STARS = 50


class Action(Struct, frozen=True):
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
    drop: tuple[tuple[str, int], ...] = ()
    """Single incoming fields to drop: a name, and which field of that name, counting from 1."""
    id: str = ""
    """The verdict's id."""

    def splice(self, raw: bytes) -> Spliced:
        return splice(raw, self.add, self.remove, self.subject_tag, self.drop)

    def apply(self, raw: bytes) -> bytes:
        return b"".join(self.splice(raw))


def action_for(
    verdict: Verdict | None, settings: Settings, stamp: str = "", findings: Findings | None = None
) -> Action:
    observing = settings.mode == "observe"
    if verdict is None:
        return Action(None, remove=() if observing else _OURS)
    status = f"{'Yes' if verdict.spam else 'No'}, score={shown(verdict.score)} required={REQUIRED}"
    if verdict.reasons:
        status += "\n\ttests=" + ",\n\t".join(name for name, _ in verdict.reasons)
    if id := verdict_id(stamp):
        status += f"\n\tid={id} {stamp}"
    if observing:
        return Action(verdict, add=((_OBSERVING, status),), id=id)
    add = (("X-Spam-Status", status), ("X-Spam-Level", "*" * min(int(verdict.score), _MOST_STARS)))
    found, drop = (findings.add, findings.drop) if findings else ((), ())
    if not verdict.spam:
        return Action(verdict, (*add, *found), _OURS, drop=drop, id=id)
    limit = settings.tagging.refuse_above
    refuse = limit is not None and verdict.score > limit
    flagged = (("X-Spam-Flag", "YES"), *add, *found)
    return Action(verdict, flagged, _OURS, settings.tagging.subject_tag, True, refuse, drop, id)


def shown(score: float) -> str:
    """A score to one decimal. Clients compare it with the threshold, so ham is never rounded up to that."""
    tenths = math.floor(score * 10)
    whole, tenth = divmod(abs(tenths), 10)
    return f"{'-' if tenths < 0 else ''}{whole}.{tenth}"
