"""Taking lessons back. 3LM has no inverse, so the journal is replayed without them from before the first."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from spamd.model.classifier import Classifier
from spamd.state.rebuild import OvertakenError, check, rebuild
from spamd.state.state import State
from spamd.store import journal, snapshots, users
from spamd.store.journal import Journal, LessonRow, SiteRow, locked, read_site
from spamd.store.tallies import TEACHING


class Undone(NamedTuple):
    """Only lessons that move the model are listed. The other kinds are taken back with them."""

    lessons: list[LessonRow]
    too_old: list[LessonRow]
    """These are part of the oldest snapshot, so what they taught the shared model stays."""


def undo(state: State, user: str, since: float, dry_run: bool = False) -> Undone:
    """Take back a user's lessons. Their keys stay in the journal, so a rescan cannot give them again."""

    def find() -> list[LessonRow]:
        return journal.find(state.database, user=user, since=since)

    site, found = read_site(state.database), find()
    base = site.base if site else 0
    if dry_run or all(entry.seq <= base for entry in found):
        return _listed(found, base)
    return _rewrite(state, find)


def forget_user(state: State, user: str) -> Undone:
    """Take back a user's lessons, and erase all that is kept under their name."""
    return _rewrite(
        state,
        lambda: journal.find(state.database, user=user),
        lambda classifier: classifier.forget_user(user),
        lambda journal: users.erase_user(journal.connection, user),
    )


def forget_messages(state: State, identities: list[bytes], user: str | None) -> Undone:
    """Take back one user's or every user's lessons on some messages, and erase what is kept of those."""

    def find() -> list[LessonRow]:
        each = (journal.find(state.database, user, identity=identity) for identity in set(identities))
        return sorted(entry for entries in each for entry in entries)

    def scrub(classifier: Classifier) -> None:
        for identity in identities:
            classifier.forget_message(identity, user)

    def erase(journal: Journal) -> None:
        for identity in identities:
            users.erase_message(journal.connection, identity, user)

    return _rewrite(state, find, scrub, erase)


def _listed(entries: list[LessonRow], base: int) -> Undone:
    teaching = [entry for entry in entries if entry.kind in TEACHING]
    return Undone([it for it in teaching if it.seq > base], [it for it in teaching if it.seq <= base])


def _rewrite(
    state: State,
    find: Callable[[], list[LessonRow]],
    scrub: Callable[[Classifier], None] | None = None,
    erase: Callable[[Journal], None] | None = None,
) -> Undone:
    """The replay holds no lock. Its result replaces the old past in one transaction, or it is done again."""
    database = state.database
    while site := read_site(database):
        # Found anew each time: after a restore, the same numbers are other lessons.
        entries = find()
        recent = [entry for entry in entries if entry.seq > site.base]
        with suppress(OvertakenError):
            moments = [site.base, site.head] if scrub and site.base else [site.head]
            rebuilt = {seq: _snapshot(state, site, seq, recent, scrub) for seq in moments}
            with locked(database) as journal:
                check(site, journal.site, site.base)
                journal.take_back(recent)
                if erase:
                    erase(journal)
                journal.replace_snapshots(rebuilt)
                journal.revise()
            database.shrink()
            state.follower.catch_up()
            return _listed(entries, site.base)
    return Undone([], [])


def _snapshot(
    state: State,
    site: SiteRow,
    seq: int,
    without: list[LessonRow],
    scrub: Callable[[Classifier], None] | None,
) -> list[snapshots.Part]:
    classifier = rebuild(state.database, site, seq, state.pace, {entry.seq for entry in without})
    if scrub:
        scrub(classifier)
    return list(snapshots.cut(classifier.dump()))
