"""The trial in observe mode: this filter and the one in use, both judged by what users then did."""

import re
from collections import Counter

from msgspec import Struct

from spamd.mail.message import Message
from spamd.store import trial, verdicts
from spamd.store.database import Database
from spamd.verdict import label

MOST_DISAGREEMENTS = 200

_YES = rb"yes|true"
_SPAM_IF = {
    name: re.compile(rb"\s*(?:%s)\b" % pattern, re.IGNORECASE)
    for name, pattern in {
        b"x-spam-flag": _YES,  # SpamAssassin, amavis
        b"x-spam-status": _YES,
        b"x-spam": _YES,  # Rspamd
        b"x-rspamd-action": rb"reject|add.header|rewrite.subject|quarantine",
        b"x-spamd-result": rb"\w+: true",
        b"x-bogosity": rb"spam|yes",
        b"x-dspam-result": rb"spam|blacklisted|blocklisted|virus",
        b"x-crm114-status": rb"spam",
    }.items()
}


def other_verdict(message: Message) -> bool | None:
    """Whether another filter marked a message as spam; None if it has no filter's header.

    One yes decides, since a sender can write a no into a field that the filter in use leaves alone.
    """
    fields = message.first
    if b"stamp=" in fields.get(b"x-spam-status", b""):
        return None  # These are ours, from a time in filter mode.
    found = [bool(spam.match(fields[name])) for name, spam in _SPAM_IF.items() if name in fields]
    return any(found) if found else None


class Accuracy(Struct):
    """One filter's verdicts on the messages of which users have shown what they are."""

    ham_passed: int
    ham_misfiled: int
    spam_caught: int
    spam_missed: int


class Unknown(Struct):
    """The messages of which they have not: untouched, or deleted."""

    both_passed: int
    both_junked: int
    only_we_junked: int
    only_other_junked: int


class Disagreement(Struct):
    time: float
    user: str
    identity: str
    ours: str
    other: str
    truth: str
    """Ham, spam or unknown."""
    id: str = ""
    """Of our verdict. This and the rest are empty once they have expired."""
    sender: str = ""
    subject: str = ""


class Trial(Accuracy):
    """Our accuracy, and beside it the other filter's."""

    other: Accuracy
    unknown: Unknown
    disagreed: int
    disagreements: list[Disagreement]
    """The newest of them."""


def compare(database: Database) -> Trial:
    counts = trial.counts(database)
    return Trial(
        *_accuracy(counts, 0),
        other=Accuracy(*_accuracy(counts, 1)),
        unknown=Unknown(
            *(counts[*it, None] for it in ((False, False), (True, True), (True, False), (False, True)))
        ),
        disagreed=sum(count for (ours, theirs, _), count in counts.items() if ours != theirs),
        disagreements=_disagreements(database),
    )


def _accuracy(counts: Counter[tuple[bool, bool, bool | None]], whose: int) -> tuple[int, int, int, int]:
    def among(truth: bool, verdict: bool) -> int:
        return sum(count for key, count in counts.items() if key[2] is truth and key[whose] is verdict)

    return among(False, False), among(False, True), among(True, True), among(True, False)


def _disagreements(database: Database) -> list[Disagreement]:
    rows = trial.disagreements(database, MOST_DISAGREEMENTS)
    judged = verdicts.of_messages(database, [row.identity for row in rows])
    texts = {(it.identity, it.user): (it.id, it.sender, it.subject) for it in judged}
    return [
        Disagreement(
            *(time, user, identity.hex(), label(ours), label(theirs)),
            "unknown" if said is None else label(said),
            *texts.get((identity, user), texts.get((identity, None), ())),
        )
        for user, identity, time, ours, theirs, said in rows
    ]
