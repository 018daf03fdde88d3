"""The history of verdicts: storing it, reading it, and letting it expire."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
from sqlalchemy import (
    Boolean,
    Column,
    Connection,
    Double,
    Index,
    LargeBinary,
    Table,
    Text,
    delete,
    select,
    update,
)

from spamd.store.database import Database
from spamd.store.inserting import insert_rows
from spamd.store.schema import metadata
from spamd.store.tallies import DAY, count, event, merge_hours

verdicts = Table(
    "verdicts",
    metadata,
    Column("time", Double, nullable=False),
    Column("identity", LargeBinary, nullable=False),
    Column("user", Text),
    Column("spam", Boolean, nullable=False),
    Column("score", Double, nullable=False),
    Column("way", Text, nullable=False),
    Column("reasons", Text, nullable=False),
    Column("sender", Text),
    Column("subject", Text),
    Column("why", LargeBinary),
    Column("sketch", LargeBinary),
    Column("findings", LargeBinary),
    Index("verdicts_by_time", "time"),
    Index("verdicts_by_identity", "identity"),
)
# Expiry looks only at the rows that still have something to lose.
for _column in (verdicts.c.sender, verdicts.c.sketch):
    _kept = _column.is_not(None)
    Index(f"verdicts_with_{_column.name}", verdicts.c.time, sqlite_where=_kept, postgresql_where=_kept)

Why = Sequence[tuple[str, str, float]]
"""The kind, text and points of the clues that weighed most."""


class VerdictRow(msgspec.Struct, frozen=True):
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
    findings: tuple[str, ...] = ()
    """What the checks found. Only `findings` reads them back."""


_ENTRIES = """SELECT time, identity, "user", spam, score, way, reasons, sender, subject, sketch, why
              FROM verdicts"""


def recent(database: Database, limit: int, user: str | None = None) -> list[VerdictRow]:
    """The newest verdicts, of all or of one user, newest first."""
    where, values = ("", ()) if user is None else ('WHERE "user" = ?', (user,))
    return [
        _entry(row) for row in database.rows(f"{_ENTRIES} {where} ORDER BY time DESC LIMIT ?", *values, limit)
    ]


def last(database: Database, identity: bytes, user: str) -> VerdictRow | None:
    """The newest verdict on a message in transit, for this user or for all."""
    sql = f"""{_ENTRIES} WHERE identity = ? AND ("user" = ? OR "user" IS NULL) AND way <> 'maildir'"""
    rows = database.rows(sql, identity, user)
    return max(map(_entry, rows), key=lambda entry: entry.time, default=None)


def findings(database: Database, identity: bytes) -> tuple[str, ...] | None:
    """What the checks found when a message last arrived."""
    sql = "SELECT findings FROM verdicts WHERE identity = ? AND findings IS NOT NULL ORDER BY time DESC"
    rows = database.rows(sql, identity)
    return msgspec.msgpack.decode(rows[0][0], type=tuple[str, ...]) if rows else None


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


def _entry(row: Any) -> VerdictRow:
    time, identity, user, spam, score, way, reasons, sender, subject, sketch, why = row
    clues = msgspec.msgpack.decode(why, type=Why) if why else ()
    return VerdictRow(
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


BARE_DAYS = 7
"""A verdict is kept at least this long without its text, since the watcher may ask for it."""
HOURLY_DAYS = 92
MOST_VERDICTS = 1_000_000


def record(database: Database, entries: Sequence[VerdictRow]) -> None:
    rows = [
        (
            *(it.time, it.identity, it.user, it.spam, it.score, it.way, it.reasons, it.sender, it.subject),
            *(msgspec.msgpack.encode(it.why) if it.why else None, it.sketch or None),
            msgspec.msgpack.encode(it.findings) if it.findings else None,
        )
        for it in entries
    ]
    with database.transaction() as connection:
        insert_rows(connection, verdicts, rows)
        count(connection, Counter(event(entry.time, "verdict", entry.spam) for entry in entries))


def expire(database: Database, now: float, keep_days: float, sketches: int) -> None:
    time = verdicts.c.time
    with database.transaction() as connection:
        oldest = max(now - max(keep_days, BARE_DAYS) * DAY, _time_of_nth(connection, MOST_VERDICTS))
        connection.execute(delete(verdicts).where(time <= oldest))
        private = update(verdicts).where(time <= now - keep_days * DAY, verdicts.c.sender.is_not(None))
        connection.execute(private.values(sender=None, subject=None, why=None, sketch=None))
        past_window = time <= _time_of_nth(connection, sketches)
        connection.execute(
            update(verdicts).where(past_window, verdicts.c.sketch.is_not(None)).values(sketch=None)
        )
        merge_hours(connection, now - HOURLY_DAYS * DAY)


def _time_of_nth(connection: Connection, newer: int) -> float:
    time = verdicts.c.time
    return connection.scalar(select(time).order_by(time.desc()).offset(newer).limit(1)) or 0.0
