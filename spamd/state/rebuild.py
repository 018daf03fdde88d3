"""The classifier as it stood at some point of the journal: the nearest snapshot, and the lessons after it."""

import logging
from collections.abc import Callable, Iterator, Set
from compression.zstd import ZstdError

from spamd.lesson import Lesson
from spamd.model.classifier import Classifier
from spamd.model.snapshot import NewerSnapshotError
from spamd.store import journal, snapshots
from spamd.store.database import DamagedError, Database, NewerError
from spamd.store.journal import SiteRow, read_site

log = logging.getLogger(__name__)

_BATCH = 200


class OvertakenError(Exception):
    """Another process changed the journal's past while it was being read. Begin again."""


def holds(then: SiteRow, now: SiteRow, position: int) -> bool:
    """Whether what was read `then`, up to lesson `position`, is still true and can be gone on from."""
    return now.revision == then.revision and now.base <= position <= now.head


def check(then: SiteRow, now: SiteRow | None, position: int) -> None:
    if not now or not holds(then, now, position):
        raise OvertakenError


def lessons_between(
    database: Database, site: SiteRow, after: int, until: int
) -> Iterator[tuple[int, Lesson]]:
    for start in range(after, until, _BATCH):
        batch = journal.between(database, start, min(start + _BATCH, until))
        check(site, read_site(database), start)
        yield from batch.items()


def rebuild(
    database: Database, site: SiteRow, until: int, pace: Callable[[], None], without: Set[int] = frozenset()
) -> Classifier:
    """What is known after lesson `until`, had the lessons numbered `without` never been given."""
    start, classifier = _nearest_snapshot(database, site, min([until, *(seq - 1 for seq in without)]))
    for seq, lesson in lessons_between(database, site, start, until):
        if seq not in without:
            classifier.apply(lesson)
            pace()
    return classifier


def _nearest_snapshot(database: Database, site: SiteRow, until: int) -> tuple[int, Classifier]:
    """The last sound snapshot up to a lesson, and its place. At worst that is 0, where nothing is known."""
    found, faults = None, []
    for seq in (seq for seq in snapshots.listed(database) if seq <= until):
        try:
            found = seq, Classifier.load(snapshots.pieces(database, seq))
            break
        except NewerSnapshotError as error:
            raise NewerError(database.driver.name) from error
        except (ZstdError, ValueError) as error:
            if seq not in snapshots.listed(database):
                raise OvertakenError from error
            faults.append(f"the snapshot after lesson {seq} is damaged ({error})")
    check(site, read_site(database), found[0] if found else site.base)
    if not found and site.base:
        raise DamagedError(database.driver.name, "no snapshot can be read")
    for fault in faults:
        log.error("%s, so more of the journal is replayed", fault)
    return found or (0, Classifier())
