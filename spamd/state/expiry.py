"""Letting the old expire, so that the state's size follows the rate of mail and not its age."""

from contextlib import suppress

from spamd.state.rebuild import OvertakenError, check, rebuild
from spamd.state.state import State
from spamd.store import digests, journal, snapshots, trial, undos, verdicts
from spamd.store.journal import locked, read_site
from spamd.store.tallies import DAY

UNDO_DAYS = 30
"""Lessons keep their terms, and can be undone, for at least this long."""
LABEL_DAYS = 366
"""Corrections and training are remembered this long, so that training again changes nothing."""


def expire(state: State, now: float) -> None:
    """Any process may do this at any time."""
    settings = state.settings
    verdicts.expire(state.database, now, settings.history.keep_days, settings.campaigns.window)
    with state.database.transaction() as connection:
        journal.expire_subjects(connection, now - settings.history.keep_days * DAY)
        trial.expire(connection, now)
        digests.expire(connection, now - LABEL_DAYS * DAY)
    with suppress(OvertakenError):
        _advance_base(state, now)


def _advance_base(state: State, now: float) -> None:
    database, site = state.database, read_site(state.database)
    # This takes a snapshot, so it waits until there is a day's worth to drop.
    if not site or journal.last_older(database, site, UNDO_DAYS + 1, now) == site.base:
        return
    base = journal.last_older(database, site, UNDO_DAYS, now)
    classifier = rebuild(database, site, base, state.pace)
    with locked(database) as locked_journal:
        check(site, locked_journal.site, site.base)
        locked_journal.advance_base(base, snapshots.cut(classifier.dump()), now - LABEL_DAYS * DAY)
        undos.expire(locked_journal.connection, base)
