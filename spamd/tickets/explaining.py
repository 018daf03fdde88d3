"""Why a message got its verdict then, and what the filter would say of it now."""

from msgspec import Struct
from msgspec.structs import replace

from spamd.errors import SpamdError
from spamd.filter.explanation import Explanation
from spamd.mail.message import Message
from spamd.mail.printable import printable
from spamd.state.state import State
from spamd.tickets.finding import PastVerdict, describe, look_up
from spamd.tickets.mending import fetch
from spamd.verdict import REQUIRED, Verdict


class ThenAndNow(Struct, frozen=True):
    then: PastVerdict | None
    """None if no verdict on the message is kept."""
    now: Explanation | None
    note: str = ""
    """Why there is no `now`."""

    def as_json(self) -> dict[str, object]:
        now = self.now
        today = (
            verdict_json(now.verdict) | {"clues": now.clues} if now else {"verdict": None, "note": self.note}
        )
        return today | {"then": self.then}


def verdict_json(verdict: Verdict) -> dict[str, object]:
    reasons = [{"name": name, "points": points} for name, points in verdict.reasons]
    return {"verdict": verdict.label, "score": verdict.score, "required": REQUIRED, "reasons": reasons}


def explain_message(state: State, raw: bytes, user: str | None, most: int) -> ThenAndNow:
    """Without a user, `now` is the shared verdict, and `then` is anyone's."""
    message = Message(raw)
    known = [it for it in state.history.verdicts_of(message) if not user or it.user in (user, None)]
    then = describe(state.database, known[:1])
    return ThenAndNow(then[0] if then else None, _now(state, message, user, most))


def explain_verdict(state: State, id: str, user: str | None, most: int) -> ThenAndNow:
    """The history holds no bodies, so `now` needs the message from its mailbox."""
    row = look_up(state, id, user)[0]
    (then,) = describe(state.database, [row])
    whose = row.user or user or next((it.user for it in then.outcomes), None)
    try:
        message = fetch(state, row, whose)
    except SpamdError as error:
        return ThenAndNow(then, None, str(error))
    return ThenAndNow(then, _now(state, message, row.user or user, most))


def _now(state: State, message: Message, user: str | None, most: int) -> Explanation:
    explanation = state.filter.explain(state.filter.read(message), user, most)
    return replace(explanation, clues=[replace(it, text=printable(it.text)) for it in explanation.clues])
