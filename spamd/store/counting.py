"""Writing the counts of verdicts and lessons that `spamd.store.tallies` reads."""

from collections import Counter
from collections.abc import Mapping

from sqlalchemy import Connection, delete

from spamd.store.schema import tallies, upsert
from spamd.store.tallies import HOUR


def count(connection: Connection, events: Mapping[tuple[int, str], int]) -> None:
    if not events:
        return
    new = upsert(connection, tallies)
    total = {"count": tallies.c.count + new.excluded["count"]}
    # Rows are taken in one order everywhere, so that two hosts cannot deadlock.
    rows = [{"hour": hour, "event": name, "count": n} for (hour, name), n in sorted(events.items())]
    connection.execute(new.on_conflict_do_update(index_elements=["hour", "event"], set_=total), rows)


def merge_hours(connection: Connection, before: float) -> None:
    """Keep only the sums of the hours before some time."""
    old = delete(tallies).where(tallies.c.hour > 0, tallies.c.hour < int(before // HOUR))
    sums: Counter[tuple[int, str]] = Counter()
    for name, number in connection.execute(old.returning(tallies.c.event, tallies.c.count)).all():
        sums[0, name] += number
    count(connection, sums)
