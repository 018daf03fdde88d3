"""Taking lessons back. 3LM has no inverse, so the journal is replayed without them from before the first."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import Connection

from spamd.filter.knowledge import Knowledge
from spamd.filter.recall import OvertakenError, check, recall
from spamd.filter.state import State
from spamd.store import erasing, lessons, snapshots
from spamd.store.journal import locked
from spamd.store.lessons import Entry
from spamd.store.site import Site, read_site
from spamd.terms import channels


class Undone(NamedTuple):
    lessons: list[Entry]
    too_old: list[Entry]
    """These are part of the oldest snapshot, so what they taught the shared model stays."""


def undo(state: State, user: str, since: float, dry_run: bool = False) -> Undone:
    """Take back a user's lessons. Their keys stay in the journal, so a rescan cannot give them again."""
    found = lessons.find(state.database, user=user, since=since)
    site = read_site(state.database)
    undone = _split(found, site.base if site else 0)
    return undone if dry_run or not undone.lessons else _rewrite(state, found)


def forget_user(state: State, user: str) -> Undone:
    """Take back a user's lessons, and erase all that is kept under their name."""
    found = lessons.find(state.database, user=user)
    return _rewrite(state, found, lambda it: it.forget_user(user), lambda it: erasing.erase_user(it, user))


def forget_messages(state: State, identities: list[bytes], user: str | None) -> Undone:
    """Take back one user's or every user's lessons on some messages, and erase what is kept of those."""

    def scrub(knowledge: Knowledge) -> None:
        for identity in identities:
            knowledge.forget_message(identity, user)

    def erase(connection: Connection) -> None:
        for identity in identities:
            erasing.erase_message(connection, identity, user)

    found = [
        it for identity in set(identities) for it in lessons.find(state.database, user, identity=identity)
    ]
    return _rewrite(state, sorted(found), scrub, erase)


def _split(entries: list[Entry], base: int) -> Undone:
    return Undone([it for it in entries if it.seq > base], [it for it in entries if it.seq <= base])


def _rewrite(
    state: State,
    entries: list[Entry],
    scrub: Callable[[Knowledge], None] | None = None,
    erase: Callable[[Connection], None] | None = None,
) -> Undone:
    """The replay holds no lock. Its result replaces the old past in one transaction, or it is done again."""
    database = state.database
    while site := read_site(database):
        undone = _split(entries, site.base)
        with suppress(OvertakenError):
            moments = [site.base, site.head] if scrub and site.base else [site.head]
            rebuilt = {seq: _snapshot(state, site, seq, undone.lessons, scrub) for seq in moments}
            with locked(database, channels.VERSION) as journal:
                check(site, journal.site, site.base)
                journal.take_back(undone.lessons)
                if erase:
                    erase(journal.connection)
                journal.drop_recent_snapshots()
                for seq, parts in rebuilt.items():
                    journal.add_snapshot(seq, parts)
                journal.revise()
            database.shrink()
            state.follower.catch_up()
            return undone
    return Undone([], [])


def _snapshot(
    state: State, site: Site, seq: int, without: list[Entry], scrub: Callable[[Knowledge], None] | None
) -> list[snapshots.Part]:
    knowledge = recall(state.database, site, seq, state.pace, {entry.seq for entry in without})
    if scrub:
        scrub(knowledge)
    return list(snapshots.cut(knowledge.dump()))
