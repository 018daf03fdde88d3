"""Reading the history of verdicts. `spamd.store.recording` writes it."""

from collections.abc import Sequence
from typing import Any

import msgspec

from spamd.store.database import Database

Why = Sequence[tuple[str, str, float]]
"""The kind, text and points of the clues that weighed most."""


class Entry(msgspec.Struct, frozen=True):
    time: float
    identity: bytes
    user: str | None
    spam: bool
    score: float
    way: str
    reasons: str = ""
    """The names of the verdict's reasons, between commas."""
    sender: str = ""
    """This and the rest are empty once they have expired."""
    subject: str = ""
    sketch: bytes = b""
    why: Why = ()


_ENTRIES = """SELECT time, identity, "user", spam, score, way, reasons, sender, subject, sketch, why
              FROM verdicts"""


def recent(database: Database, limit: int, user: str | None = None) -> list[Entry]:
    """The newest verdicts, of all or of one user, newest first."""
    where, values = ("", ()) if user is None else ('WHERE "user" = ?', (user,))
    return [
        _entry(row) for row in database.rows(f"{_ENTRIES} {where} ORDER BY time DESC LIMIT ?", *values, limit)
    ]


def last(database: Database, identity: bytes, user: str) -> Entry | None:
    """The newest verdict on a message in transit, for this user or for all."""
    sql = f"""{_ENTRIES} WHERE identity = ? AND ("user" = ? OR "user" IS NULL) AND way <> 'maildir'"""
    rows = database.rows(sql, identity, user)
    return max(map(_entry, rows), key=lambda entry: entry.time, default=None)


def junked(database: Database, identities: Sequence[bytes]) -> list[tuple[bytes, str, bool]]:
    """For each copy of some messages that a watcher has seen: its user, and whether it is in Junk."""
    sql = 'SELECT identity, "user", junked FROM records WHERE junked IS NOT NULL AND identity IN ({})'
    return [
        (identity, user, bool(in_junk)) for identity, user, in_junk in database.rows_among(sql, identities)
    ]


def histogram(database: Database, since: float) -> dict[int, int]:
    """How many scores there were from each whole number up to the next."""
    sql = "SELECT floor(score), count(*) FROM verdicts WHERE time >= ? GROUP BY 1 ORDER BY 1"
    return {int(score): count for score, count in database.rows(sql, since)}


def by_user(database: Database, since: float) -> dict[str | None, tuple[int, int]]:
    """How much ham and spam each user has had. None stands for shared verdicts."""
    sql = """SELECT "user", count(*) FILTER (WHERE NOT spam), count(*) FILTER (WHERE spam)
             FROM verdicts WHERE time >= ? GROUP BY 1"""
    return {user: (ham, spam) for user, ham, spam in database.rows(sql, since)}


def _entry(row: Any) -> Entry:
    time, identity, user, spam, score, way, reasons, sender, subject, sketch, why = row
    clues = msgspec.msgpack.decode(why, type=Why) if why else ()
    return Entry(
        time,
        identity,
        user,
        bool(spam),
        score,
        way,
        reasons,
        sender or "",
        subject or "",
        sketch or b"",
        clues,
    )
