"""Each user's folders, and the copies of messages in them. Change a user's rows only while `locked`.

Paths and ids are stored as bytes, since the names of files need not be UTF-8.
"""

from collections.abc import Collection, Iterator, Mapping
from os import fsdecode, fsencode
from typing import Any, NamedTuple

import sqlalchemy as sa

from spamd.mailstore.roles import Role
from spamd.mailstore.store import Copy, Flag, Folder, Key
from spamd.store.database import AMONG, Database
from spamd.store.schema import Row, delete_rows, insert_rows, metadata

# Each `Folder` as it was when all its copies were last compared with the records.
folders = sa.Table(
    "folders",
    metadata,
    sa.Column("user", sa.Text, primary_key=True),
    sa.Column("path", sa.LargeBinary, primary_key=True),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("identity", sa.Text, nullable=False),
    sa.Column("cursor", sa.Text, nullable=False),
    sqlite_with_rowid=False,
)

# `delivery` is empty for a `Copy` that cannot be read as mail.
copies = sa.Table(
    "copies",
    metadata,
    sa.Column("user", sa.Text, primary_key=True),
    sa.Column("folder", sa.LargeBinary, primary_key=True),
    sa.Column("id", sa.LargeBinary, primary_key=True),
    sa.Column("flags", sa.Integer, nullable=False),
    sa.Column("locator", sa.LargeBinary, nullable=False),
    sa.Column("delivery", sa.LargeBinary, nullable=False),
    # SQLite would read all of a user's copies rather than use an index that lacks a wanted column.
    sa.Index("copies_by_delivery", "user", "delivery", "flags", "locator"),
    sqlite_with_rowid=False,
)

_USER = sa.bindparam("user", type_=sa.Text)
_FOLDERS = sa.select(folders).where(folders.c.user == _USER)
_COPIES = sa.select(copies).where(copies.c.user == _USER)
_IN_FOLDER = _COPIES.where(copies.c.folder == sa.bindparam("folder"))
_PAGE = _IN_FOLDER.where(copies.c.id > sa.bindparam("after")).order_by(copies.c.id).limit(2000)
_AT, _OF = _IN_FOLDER.where(copies.c.id.in_(AMONG)), _COPIES.where(copies.c.delivery.in_(AMONG))


class CopyRow(NamedTuple):
    copy: Copy
    delivery: bytes


class Copies:
    """One user's rows."""

    def __init__(self, database: Database, user: str) -> None:
        self.database = database
        self.user = user

    def folders(self) -> dict[str, Folder]:
        rows = self.database.select(_FOLDERS, user=self.user)
        return {fsdecode(row.path): Folder(Role(row.role), row.identity, row.cursor) for row in rows}

    def within(self, folder: str) -> Iterator[CopyRow]:
        """A page at a time, so that a large folder is never in memory twice."""
        after = b""
        while rows := self.database.select(_PAGE, user=self.user, folder=fsencode(folder), after=after):
            yield from map(_copy_row, rows)
            after = rows[-1].id

    def at(self, keys: Collection[Key]) -> dict[Key, CopyRow]:
        found = []
        for folder in {folder for folder, _ in keys}:
            ids = [fsencode(id) for path, id in keys if path == folder]
            found += self.database.select_among(_AT, ids, user=self.user, folder=fsencode(folder))
        return {row.copy.key: row for row in map(_copy_row, found)}

    def of(self, deliveries: Collection[bytes]) -> list[CopyRow]:
        return list(map(_copy_row, self.database.select_among(_OF, deliveries, user=self.user)))

    def save_folders(self, connection: sa.Connection, found: Mapping[str, Folder]) -> None:
        connection.execute(folders.delete().where(folders.c.user == self.user))
        rows = [
            (self.user, fsencode(path), it.role.value, it.identity, it.cursor) for path, it in found.items()
        ]
        insert_rows(connection, folders, rows)

    def save(self, connection: sa.Connection, rows: Mapping[Key, CopyRow | None]) -> None:
        """None drops a row."""
        keyed = [((self.user, fsencode(folder), fsencode(id)), it) for (folder, id), it in rows.items()]
        insert_rows(connection, copies, [key + _of_copy(row) for key, row in keyed if row], replace=True)
        delete_rows(connection, copies, [key for key, row in keyed if not row])


def _copy_row(row: Any) -> CopyRow:
    _, folder, id, flags, locator, delivery = row
    return CopyRow(Copy(fsdecode(folder), fsdecode(id), Flag(flags), fsdecode(locator)), delivery)


def _of_copy(row: CopyRow) -> Row:
    return int(row.copy.flags), fsencode(row.copy.locator), row.delivery
