"""The one row that says where the journal stands. Followers poll it, and writers lock it."""

from typing import NamedTuple

from spamd.store.database import Database


class SiteRow(NamedTuple):
    secret: bytes
    """The key of the stamps in our headers."""
    revision: bytes
    """Drawn anew whenever the past is changed, so that every follower starts again from a snapshot."""
    head: int
    """The number of the last lesson."""
    base: int
    """Lessons up to this one have lost their terms. A snapshot stands for them, and they cannot be undone."""
    terms_version: int
    """The version of the terms in lessons and snapshots; 0 before the first lesson."""
    terms_since: int
    """Lessons up to this one were given under an earlier version of the terms."""


def read_site(database: Database) -> SiteRow | None:
    """None if there is no state yet."""
    rows = database.rows(f"SELECT {', '.join(SiteRow._fields)} FROM site")
    return SiteRow(*rows[0]) if rows else None
