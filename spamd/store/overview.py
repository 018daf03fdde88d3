"""The state at a glance, for the commands. It reads counts, and never the model."""

from collections import Counter

from msgspec import Struct
from sqlalchemy import func, select

from spamd.lesson import Kind
from spamd.store import tallies
from spamd.store.database import Database
from spamd.store.records import records
from spamd.store.reports import Report, watching
from spamd.verdict import label

RECENT_DAYS = 7


class Classes(Struct):
    ham: int
    spam: int


class Trial(Struct):
    """Our verdicts on the mail that is still in the mailboxes, against where that mail now is."""

    ham_passed: int
    ham_misfiled: int
    spam_caught: int
    spam_missed: int


class Overview(Struct):
    bytes: int
    watching: list[Report]
    learned: Classes
    lessons: dict[str, Classes]
    """`learned` by kind."""
    judged: Classes
    recent_days: int
    recently_judged: Classes
    recently_corrected: Classes
    """By what the user said that the message is."""
    trial: Trial | None


def overview(database: Database, now: float, observing: bool) -> Overview:
    ever, lately = tallies.totals(database), tallies.totals(database, now - RECENT_DAYS * tallies.DAY)
    lessons = {kind.value: _standing(ever, kind) for kind in tallies.TEACHING}
    return Overview(
        bytes=sum(size for (size,) in database.select(database.driver.size)),
        watching=watching(database, now),
        learned=Classes(sum(it.ham for it in lessons.values()), sum(it.spam for it in lessons.values())),
        lessons=lessons,
        judged=_standing(ever, "verdict"),
        recent_days=RECENT_DAYS,
        recently_judged=_standing(lately, "verdict"),
        recently_corrected=_standing(lately, Kind.CORRECTION),
        trial=_trial(database) if observing else None,
    )


def _standing(counts: Counter[str], what: str) -> Classes:
    names = [f"{what}.{label(spam)}" for spam in (False, True)]
    return Classes(*(counts[name] - counts[f"undone.{name}"] for name in names))


def _trial(database: Database) -> Trial:
    places = records.c["junked", "judged_spam"]
    rows = database.select(select(*places, func.count()).group_by(*places))
    counts = Counter({(junked, judged): count for junked, judged, count in rows})
    return Trial(counts[False, False], counts[False, True], counts[True, True], counts[True, False])
