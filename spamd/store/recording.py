"""Writing the history of verdicts, and letting it expire."""

from collections import Counter
from collections.abc import Sequence

import msgspec
from sqlalchemy import Connection, delete, select, update

from spamd.store.counting import count, merge_hours
from spamd.store.database import Database
from spamd.store.inserting import insert_rows
from spamd.store.schema import verdicts
from spamd.store.tallies import DAY, event
from spamd.store.verdicts import Entry

BARE_DAYS = 7
"""A verdict is kept at least this long without its text, since the watcher may ask for it."""
HOURLY_DAYS = 92
MOST_VERDICTS = 1_000_000


def record(database: Database, entries: Sequence[Entry]) -> None:
    rows = [
        (
            *(it.time, it.identity, it.user, it.spam, it.score, it.way, it.reasons, it.sender, it.subject),
            *(msgspec.msgpack.encode(it.why) if it.why else None, it.sketch or None),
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
