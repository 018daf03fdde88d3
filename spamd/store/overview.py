"""The state at a glance, for the commands. It reads counts, and never the model."""

from collections import Counter

from msgspec import Struct

from spamd.lesson import Kind
from spamd.store import tallies
from spamd.store.database import Database
from spamd.store.reports import WatcherReport, watching

RECENT_DAYS = 7


class Classes(Struct):
    ham: int
    spam: int


class Overview(Struct):
    bytes: int
    watching: list[WatcherReport]
    learned: Classes
    lessons: dict[str, Classes]
    """`learned` by kind."""
    judged: Classes
    recent_days: int
    recently_judged: Classes
    recently_corrected: Classes
    """By what the user said that the message is."""


def overview(database: Database, now: float) -> Overview:
    ever = tallies.totals(database)
    lately = tallies.totals(database, tallies.period_start(now, RECENT_DAYS * 24))
    lessons = {kind.value: _classes(ever, kind) for kind in tallies.TEACHING}
    return Overview(
        bytes=sum(size for (size,) in database.select(database.driver.size)),
        watching=watching(database, now),
        learned=Classes(sum(it.ham for it in lessons.values()), sum(it.spam for it in lessons.values())),
        lessons=lessons,
        judged=_classes(ever, "verdict"),
        recent_days=RECENT_DAYS,
        recently_judged=_classes(lately, "verdict"),
        recently_corrected=_classes(lately, Kind.CORRECTION),
    )


def _classes(counts: Counter[str], what: str) -> Classes:
    return Classes(counts[f"{what}.ham"], counts[f"{what}.spam"])
