"""Changing the past: undo, forget and rename. 3LM has no inverse, so the journal is replayed."""

import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from spamd.errors import SpamdError
from spamd.mail.digests import digest
from spamd.mail.printable import printable
from spamd.model.classifier import Classifier
from spamd.state.rebuild import OvertakenError, check, rebuild
from spamd.state.state import State
from spamd.store import journal, snapshots, undos, users
from spamd.store.database import Database
from spamd.store.journal import Journal, LessonRow, SiteRow, locked, read_site
from spamd.store.tallies import TEACHING


class Undone(NamedTuple):
    """Only lessons that move the model are listed. The other kinds are taken back with them."""

    lessons: list[LessonRow]
    too_old: list[LessonRow]
    """These are part of the oldest snapshot, so what they taught the shared model stays."""
    token: str = ""
    """Of a preview: it stands for exactly these lessons."""
    id: str = ""
    """Of an undo that was done, for `redo`."""


def preview(database: Database, user: str, since: float) -> Undone:
    """What an undo would take back now."""
    site = read_site(database)
    return _shown(database, site, user, int(since * 1000), site.head)[1] if site else Undone([], [])


def confirm(state: State, user: str, token: str) -> Undone:
    """Take back just what a preview showed. The keys stay, so a rescan cannot give the lessons again."""
    if not (parts := re.fullmatch(r"(\d{1,15})-(\d{1,15})-[0-9a-f]{8}", token)):
        raise SpamdError(f'"{printable(token, 60)}" is not the token of a preview')

    def find(site: SiteRow) -> list[LessonRow]:
        rows, shown = _shown(state.database, site, user, int(parts[1]), int(parts[2]))
        if shown.token != token:
            raise SpamdError("these are no longer the lessons of that preview; look at a new one")
        return rows

    def take_back(journal: Journal, rows: list[LessonRow]) -> Undone:
        recent = [row for row in rows if row.seq > journal.site.base]
        undo = undos.set_aside(journal.connection, recent, time.time())
        journal.take_back(recent)
        undone = _listed(rows, journal.site.base)
        return undone._replace(id=undo) if undone.lessons else undone

    site = _site(state.database)
    rows = find(site)
    if all(row.seq <= site.base for row in rows):
        return _listed(rows, site.base)
    return _rewrite(state, find, take_back)


def undo(state: State, user: str, since: float, dry_run: bool = False) -> Undone:
    """A preview, and unless it is a dry run, its confirmation."""
    shown = preview(state.database, user, since)
    return shown if dry_run or not shown.token else confirm(state, user, shown.token)


def redo(state: State, undo: str) -> list[LessonRow]:
    """Take back an undo. Each follower then replays the journal from before the first of its lessons."""
    state.database.require()
    with locked(state.database) as journal:
        if not (rows := undos.put_back(journal.connection, printable(undo).lower())):
            raise SpamdError(f'there is no undo "{printable(undo, 60)}" that can still be taken back')
        snapshots.drop(journal.connection, rows[0].seq, journal.site.head)
        journal.revise()
    state.follower.catch_up()
    state.follower.save(1)
    return _listed(rows, 0).lessons


def forget_user(state: State, user: str) -> Undone:
    """Take back a user's lessons, and erase all that is kept under their name."""

    def erase(journal: Journal, rows: list[LessonRow]) -> Undone:
        journal.take_back(rows)
        users.erase_user(journal.connection, user)
        return _listed(rows, journal.site.base)

    return _rewrite(
        state, lambda _: journal.find(state.database, user), erase, lambda it: it.forget_user(user)
    )


def forget_messages(state: State, identities: Sequence[bytes], user: str | None) -> Undone:
    """Take back one user's or every user's lessons on some messages, and erase what is kept of those."""

    def find(_: SiteRow) -> list[LessonRow]:
        return sorted(
            row for it in set(identities) for row in journal.find(state.database, user, identity=it)
        )

    def erase(journal: Journal, rows: list[LessonRow]) -> Undone:
        journal.take_back(rows)
        for identity in identities:
            users.erase_message(journal.connection, identity, user)
        return _listed(rows, journal.site.base)

    def scrub(classifier: Classifier) -> None:
        for identity in identities:
            classifier.forget_message(identity, user)

    return _rewrite(state, find, erase, scrub)


def rename(state: State, old: str, new: str) -> None:
    """Give all that is kept under one name to another, which keeps what it has. The oldest snapshot and the
    lessons are renamed too, so that every later replay comes out under the new name."""
    _rewrite(
        state,
        lambda _: [],
        lambda journal, _: users.rename_user(journal.connection, old, new),
        lambda classifier: classifier.rename_user(old, new),
    )


def _shown(
    database: Database, site: SiteRow, user: str, since_ms: int, until: int
) -> tuple[list[LessonRow], Undone]:
    since_ms = max(since_ms, 0)
    rows = [row for row in journal.find(database, user, since_ms / 1000) if row.seq <= until]
    shown = _listed(rows, site.base)
    proof = digest(user.encode(), *(b"%d %d" % (row.seq, row.spam) + row.identity for row in shown.lessons))
    return rows, shown._replace(token=f"{since_ms}-{until}-{proof[:4].hex()}")


def _listed(rows: list[LessonRow], base: int) -> Undone:
    teaching = [row for row in rows if row.kind in TEACHING]
    return Undone([it for it in teaching if it.seq > base], [it for it in teaching if it.seq <= base])


def _site(database: Database) -> SiteRow:
    database.require()
    site = read_site(database)
    assert site
    return site


def _rewrite[T](
    state: State,
    find: Callable[[SiteRow], list[LessonRow]],
    change: Callable[[Journal, list[LessonRow]], T],
    edit: Callable[[Classifier], None] | None = None,
) -> T:
    """Replay without the lessons that `find` gives, `edit` the snapshots, and `change` the tables to match.

    The replay holds no lock. Its result replaces the old past in one transaction, or it is done again.
    """
    database = state.database
    while True:
        # They are found anew each time: after a restore, the same numbers are other lessons.
        site = _site(database)
        rows = find(site)
        without, rebuilt = {row.seq for row in rows if row.seq > site.base}, {}
        with suppress(OvertakenError):
            for seq in {site.head, site.base} - {0} if edit else {site.head}:
                classifier = rebuild(database, site, seq, state.pace, without)
                if edit:
                    edit(classifier)
                rebuilt[seq] = list(snapshots.cut(classifier.dump()))
            with locked(database) as journal:
                check(site, journal.site, site.base)
                result = change(journal, rows)
                journal.replace_snapshots(rebuilt)
                journal.revise()
            database.shrink()
            state.follower.catch_up()
            return result
