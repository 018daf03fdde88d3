"""The digests that users have been sent. A row is also the claim that keeps other hosts from sending one."""

import sqlalchemy as sa

from spamd.store.database import AMONG, Database
from spamd.store.schema import metadata, upsert

# `day` is the date on which the digest fell due. `identity` is null if there was nothing to send.
digests = sa.Table(
    "digests",
    metadata,
    sa.Column("user", sa.Text, primary_key=True),
    sa.Column("day", sa.Integer, primary_key=True),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("identity", sa.LargeBinary),
    sa.Index("digests_by_identity", "identity"),
    sa.Index("digests_by_time", "time"),
)

IDENTITIES = sa.select(digests.c.identity).where(digests.c.identity.in_(AMONG))
_LAST = (
    sa.select(digests.c.day, digests.c.time)
    .where(digests.c.user == sa.bindparam("user"))
    .order_by(digests.c.day.desc())
    .limit(1)
)


def is_digest(database: Database, identity: bytes) -> bool:
    return bool(database.select(IDENTITIES, among=[identity]))


def last(database: Database, user: str, until: float) -> tuple[int, float] | None:
    """The day and the time of a user's last digest, leaving out any from a clock that ran ahead."""
    rows = database.select(_LAST.where(digests.c.time <= until), user=user)
    return (rows[0].day, rows[0].time) if rows else None


def claim(database: Database, user: str, day: int, now: float, identity: bytes | None) -> bool:
    """Whether this process is the first to take on a digest."""
    with database.transaction() as connection:
        connection.execute(
            digests.delete().filter_by(user=user, identity=None).where(digests.c.day < day - 7)
        )
        new = upsert(connection, digests).on_conflict_do_nothing().returning(digests.c.day)
        return bool(
            connection.execute(new, {"user": user, "day": day, "time": now, "identity": identity}).all()
        )


def release(database: Database, user: str, day: int) -> None:
    with database.transaction() as connection:
        connection.execute(digests.delete().filter_by(user=user, day=day))


def expire(connection: sa.Connection, before: float) -> None:
    connection.execute(digests.delete().where(digests.c.time < before))
