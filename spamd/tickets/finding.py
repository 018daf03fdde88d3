"""Past verdicts as they are shown: each with where its message now is, and what its user did with it."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from spamd.errors import SpamdError
from spamd.filter.explanation import Clue
from spamd.filter.plugins.reasons import MEANINGS
from spamd.lesson import Kind
from spamd.mail.printable import printable
from spamd.mailstore.store import Flag
from spamd.model.overrides import REASONS
from spamd.state.state import State
from spamd.store import journal, records, search
from spamd.store.database import Database
from spamd.store.verdicts import VerdictRow
from spamd.verdict import label

_MEANINGS = REASONS | MEANINGS
_DEEDS = {Flag.SEEN: "read", Flag.ANSWERED: "answered", Flag.FORWARDED: "forwarded", Flag.FLAGGED: "flagged"}


class Fate(Struct, frozen=True):
    """What has become of a message in one user's mailbox."""

    user: str
    where: str
    """The name of its folder, or "deleted". Empty if no watcher has seen it."""
    did: list[str]
    """Such as "read" or "marked as spam"."""


class PastVerdict(Struct, frozen=True):
    id: str
    time: float
    user: str | None
    sender: str
    name: str
    subject: str
    message_id: str
    queue_id: str
    way: str
    verdict: str
    score: float
    reasons: list[str]
    notes: list[str]
    """What the reasons mean."""
    clues: list[Clue]
    """Only the rules, if the others were not kept."""
    outcomes: list[Fate]
    """A shared verdict has one for each user who got the message."""


def describe(database: Database, rows: Sequence[VerdictRow]) -> list[PastVerdict]:
    outcomes = _outcomes(database, list({it.identity for it in rows}))
    return [
        PastVerdict(
            *(it.id, it.time, it.user, it.sender, it.name, it.subject, it.message_id, it.queue_id, it.way),
            verdict=label(it.spam),
            score=it.score,
            reasons=it.reasons.split(",") if it.reasons else [],
            notes=[f"{name}: {_MEANINGS[name]}" for name in it.reasons.split(",") if name in _MEANINGS],
            clues=[Clue(*clue) for clue in it.why],
            outcomes=[outcome for outcome in outcomes[it.identity] if it.user in (None, outcome.user)],
        )
        for it in rows
    ]


def look_up(state: State, id: str, user: str | None) -> list[VerdictRow]:
    """The verdict that an id names: a row for each user who got it, or the one that holds for `user`."""
    if state.history.waiting:
        state.history.flush()  # It may have been given a moment ago.
    found = search.by_id(state.database, id)
    if not found:
        raise SpamdError(f'no verdict with the id "{printable(id, 200)}" is kept; `spamd history` lists them')
    if user is not None:
        found = [it for it in found if it.user == user] or [it for it in found if it.user is None]
    if not found:
        raise SpamdError(f'the verdict "{printable(id, 200)}" is not one of {printable(user or "")}')
    if len({it.identity for it in found}) > 1:
        ids = ", ".join(list(dict.fromkeys(it.id for it in found))[:5])
        raise SpamdError(f'several messages have "{printable(id, 200)}"; give the id of one verdict: {ids}')
    return list({it.user: it for it in reversed(found)}.values())


def _outcomes(database: Database, identities: list[bytes]) -> dict[bytes, list[Fate]]:
    where: dict[tuple[bytes, str], str] = {}
    did: dict[tuple[bytes, str], list[str]] = defaultdict(list)
    for place in records.places(database, identities):
        where[place.identity, place.user] = printable(place.folder, 200) or "deleted"
        did[place.identity, place.user] = [word for flag, word in _DEEDS.items() if flag in place.flags]
    for key, lesson in journal.last_labels(database, identities).items():
        if lesson.kind is Kind.CORRECTION and lesson.user:
            did[key].append("marked as spam" if lesson.spam else "marked as good mail")
    outcomes = defaultdict(list)
    for key in sorted({*where, *did}):
        outcomes[key[0]].append(Fate(key[1], where.get(key, ""), did[key]))
    return outcomes
