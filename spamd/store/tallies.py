"""How many verdicts and lessons there have been, by the hour.

Events have names such as "verdict.ham", "correction.spam", "undone.correction.spam" and
"redone.correction.spam". No stored count falls.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping

import sqlalchemy as sa

from spamd.lesson import Kind
from spamd.store.database import Database
from spamd.store.schema import metadata, upsert
from spamd.verdict import label

# Hour 0 stands for all that is too old to keep apart.
tallies = sa.Table(
    "tallies",
    metadata,
    sa.Column("hour", sa.Integer, primary_key=True),
    sa.Column("event", sa.Text, primary_key=True),
    sa.Column("count", sa.BigInteger, nullable=False),
)

HOUR = 3600
DAY = 24 * HOUR
TEACHING = (Kind.CORRECTION, Kind.CONFIRMATION, Kind.PROVISIONAL, Kind.TRAINING)
"""The kinds of lesson that move the model, and so are shown."""


def event(time: float, what: str, spam: bool) -> tuple[int, str]:
    """The hour and the name under which something is counted."""
    return int(time // HOUR), f"{what}.{label(spam)}"


def period_start(now: float, hours: int) -> float:
    """Where "the last so many hours" begin, for every figure. The present hour is one of them."""
    return (now // HOUR - hours + 1) * HOUR


def totals(database: Database, since: float = 0) -> Counter[str]:
    """The verdicts, and the lessons that stand."""
    return _net(gross(database, since))


def gross(database: Database, since: float = 0) -> Counter[str]:
    """Every event, with no regard to undos."""
    query = sa.select(tallies.c.event, sa.func.sum(tallies.c.count)).where(
        tallies.c.hour >= int(since // HOUR)
    )
    return Counter({name: int(total) for name, total in database.select(query.group_by(tallies.c.event))})


def by_hour(database: Database, since: float) -> dict[int, Counter[str]]:
    """The `totals` of each hour in which there were any, in order, under the time at which it began."""
    hours: dict[int, Counter[str]] = defaultdict(Counter)
    query = tallies.select().where(tallies.c.hour >= max(1, int(since // HOUR))).order_by(tallies.c.hour)
    for hour, name, count in database.select(query):
        hours[hour * HOUR][name] = count
    return {hour: _net(counts) for hour, counts in hours.items()}


def count(connection: sa.Connection, events: Mapping[tuple[int, str], int]) -> None:
    if not events:
        return
    new = upsert(connection, tallies)
    total = {"count": tallies.c.count + new.excluded["count"]}
    # Rows are taken in one order everywhere, so that two hosts cannot deadlock.
    rows = [{"hour": hour, "event": name, "count": n} for (hour, name), n in sorted(events.items())]
    connection.execute(new.on_conflict_do_update(index_elements=["hour", "event"], set_=total), rows)


def merge_hours(connection: sa.Connection, before: float) -> None:
    """Keep only the sums of the hours before some time."""
    old = tallies.delete().where(tallies.c.hour > 0, tallies.c.hour < int(before // HOUR))
    sums: Counter[tuple[int, str]] = Counter()
    for name, number in connection.execute(old.returning(tallies.c.event, tallies.c.count)).all():
        sums[0, name] += number
    count(connection, sums)


def _net(counts: Counter[str]) -> Counter[str]:
    plain = (name for name in counts if not name.startswith(("undone.", "redone.")))
    return Counter(
        {name: counts[name] - counts[f"undone.{name}"] + counts[f"redone.{name}"] for name in plain}
    )
