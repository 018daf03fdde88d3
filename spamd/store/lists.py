"""The allow and block lists, and what the history says of the senders on them."""

import secrets
from typing import NamedTuple

from sqlalchemy import (
    Boolean,
    Column,
    Connection,
    Double,
    Integer,
    Table,
    Text,
    delete,
    func,
    or_,
    select,
    update,
)

from spamd.mail.listings import ListEntry, covering
from spamd.store.database import Database
from spamd.store.schema import metadata, upsert
from spamd.store.verdicts import verdicts

# `user` is empty for the site. `token` is random, so the sum of the tokens changes whenever the lists do.
lists = Table(
    "lists",
    metadata,
    Column("user", Text, primary_key=True),
    Column("entry", Text, primary_key=True),
    Column("route", Text, primary_key=True),
    Column("allow", Boolean, nullable=False),
    Column("time", Double, nullable=False),
    Column("token", Integer, nullable=False),
)

_VERSION = select(func.sum(lists.c.token))
_RECENT_VERDICTS = 50_000


class SeenDelivery(NamedTuple):
    sender: str
    proven: bool
    route: str
    reasons: str


def version(database: Database) -> int:
    """Cheap to ask, and different after any change."""
    return sum(int(total or 0) for (total,) in database.select(_VERSION))


def read(database: Database) -> tuple[ListEntry, ...]:
    rows = database.select(select(lists).order_by(lists.c.user, lists.c.entry, lists.c.route))
    return tuple(ListEntry(it.entry, it.allow, it.user or None, it.route, it.time) for it in rows)


def add(database: Database, listing: ListEntry) -> None:
    """It takes the place of an opposite entry for the same user and sender."""
    entry, allow, user = listing.entry, listing.allow, listing.user or ""
    key = {"user": user, "entry": entry, "route": listing.route}
    rest = {"allow": allow, "time": listing.time, "token": 1 + secrets.randbits(30)}
    with database.transaction() as connection:
        connection.execute(delete(lists).filter_by(user=user, entry=entry, allow=not allow))
        new = upsert(connection, lists).values(key | rest)
        connection.execute(new.on_conflict_do_update(index_elements=list(key), set_=rest))


def remove(database: Database, listing: ListEntry) -> int:
    """With no route, all of the entry's routes go too. Returns how many rows went."""
    key = {"user": listing.user or "", "entry": listing.entry, "allow": listing.allow}
    if listing.route:
        key["route"] = listing.route
    with database.transaction() as connection:
        return connection.execute(delete(lists).filter_by(**key)).rowcount


def forget_user(connection: Connection, user: str) -> None:
    connection.execute(delete(lists).where(lists.c.user == user, lists.c.user != ""))


def rename_user(connection: Connection, old: str, new: str) -> None:
    """Where both names have an entry for one sender, that of the new name stays."""
    taken = lists.alias()
    doubled = lists.c.entry.in_(select(taken.c.entry).where(taken.c.user == new))
    connection.execute(delete(lists).where(lists.c.user == old, doubled))
    connection.execute(update(lists).where(lists.c.user == old).values(user=new, token=lists.c.token + 1))


def deliveries(
    database: Database, user: str | None = None, entry: str = "", most: int = 1000
) -> list[SeenDelivery]:
    """The latest, newest first: all, or those to a user from the senders that an entry covers."""
    it = verdicts.c
    newest = select(func.max(it.seq)).correlate(None).scalar_subquery()
    query = select(it.sender, it.proven, it.route, it.reasons).where(it.seq > newest - _RECENT_VERDICTS)
    if user:
        query = query.where(or_(it.user == user, it.user.is_(None)))
    if "xn--" not in entry:  # A sender is kept as it was written, which may be in Unicode.
        query = query.where(it.sender.endswith(entry, autoescape=True))
    rows = database.select(query.where(it.sender.is_not(None)).order_by(it.seq.desc()).limit(most))
    found = (
        SeenDelivery(sender, bool(proven), route or "", reasons) for sender, proven, route, reasons in rows
    )
    return [one for one in found if not entry or entry in covering(one.sender)]
