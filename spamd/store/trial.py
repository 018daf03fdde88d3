"""Observe mode's record of each message: our verdict, the other filter's, and what the user's acts show."""

import time
from collections import Counter
from typing import NamedTuple

import sqlalchemy as sa

from spamd.store.database import Database
from spamd.store.schema import metadata, upsert
from spamd.store.tallies import DAY

KEPT_DAYS = 92

# A row is a `TrialRow`.
trials = sa.Table(
    "trials",
    metadata,
    sa.Column("user", sa.Text, primary_key=True),
    sa.Column("identity", sa.LargeBinary, primary_key=True),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("ours", sa.Boolean, nullable=False),
    sa.Column("theirs", sa.Boolean, nullable=False),
    sa.Column("said", sa.Boolean),
    sa.Index("trials_by_time", "time"),
)


class TrialRow(NamedTuple):
    """True stands for spam."""

    user: str
    identity: bytes
    time: float
    ours: bool
    theirs: bool
    said: bool | None
    """None while the user has done nothing that shows it."""


def note(
    connection: sa.Connection, user: str, identity: bytes, ours: bool, theirs: bool | None, said: bool | None
) -> None:
    """Without `theirs`, this only changes what the user said of a message that has been noted."""
    if theirs is None:
        connection.execute(trials.update().filter_by(user=user, identity=identity).values(said=said))
        return
    row = TrialRow(user, identity, time.time(), ours, theirs, said)._asdict()
    new = upsert(connection, trials)
    connection.execute(new.on_conflict_do_update(trials.primary_key, set_={"said": new.excluded.said}), row)


def counts(database: Database) -> Counter[tuple[bool, bool, bool | None]]:
    """How many messages there are of each `ours`, `theirs` and `said`."""
    each = trials.c.ours, trials.c.theirs, trials.c.said
    rows = database.select(sa.select(*each, sa.func.count()).group_by(*each))
    return Counter({(ours, theirs, said): count for ours, theirs, said, count in rows})


def disagreements(database: Database, limit: int) -> list[TrialRow]:
    """The newest messages on which the two filters differ."""
    query = trials.select().where(trials.c.ours != trials.c.theirs).order_by(trials.c.time.desc())
    return list(map(TrialRow._make, database.select(query.limit(limit))))


def expire(connection: sa.Connection, now: float) -> None:
    connection.execute(trials.delete().where(trials.c.time < now - KEPT_DAYS * DAY))
