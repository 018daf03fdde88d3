"""One user's rows in the watcher's tables. Read and write them only while the ledger is `locked`."""

import fcntl
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, bindparam, func, select

from spamd.feedback.record import Habits, Record
from spamd.mail.digests import digest
from spamd.maildir.files import File, Key
from spamd.maildir.maildir import Mark
from spamd.mailstore.roles import Role
from spamd.store import records as tables
from spamd.store.database import Database
from spamd.store.drivers import Sqlite
from spamd.store.records import files, folders, put, records
from spamd.store.schema import upsert

Transaction = AbstractContextManager[Connection]

_FILE = 'SELECT folder, holder, stem, info, delivery FROM files WHERE "user" = ? AND '
_DROP_FILE = files.delete().where(*(column == bindparam(column.name) for column in files.primary_key))
_DROP_RECORD = records.delete().where(*(column == bindparam(column.name) for column in records.primary_key))


class Mailbox(msgspec.Struct):
    """`found` is a time of the calendar; the others are seconds of watching."""

    found: float
    templates: tuple[str, ...] = ()
    """Where it has been found. Hosts may mount it at different places."""
    late: bool = False
    """It was not there at the first start."""
    recorded: bool = False
    """The mail that it held when it was found has its records."""
    resync: bool = False
    """Until the next whole scan is done, nothing teaches."""
    taught_terms: int = 0
    """The version of the terms in which its history was taught; 0 if it was not."""
    taught_sent: bool = False
    habits: Habits = Habits()
    clock: float = 0.0
    delivery_filed: float | None = None
    """When delivery was last seen to put spam into Junk."""
    missing: float | None = None


class Entry(NamedTuple):
    identity: bytes
    record: Record
    moving: bool = False
    """We are about to put it into Junk."""
    untaught_in: Role | None = None
    """Inbox or Junk, while the user's habits may yet turn its standing there into a lesson."""
    due: float | None = None
    """When to decide again, even if nothing happens."""


class Copy(NamedTuple):
    file: File
    delivery: bytes


class Ledger:
    def __init__(self, database: Database, user: str) -> None:
        self.database = database
        self.user = user

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Wait for other processes. This is no transaction: lessons must be committed meanwhile."""
        driver = self.database.driver
        if isinstance(driver, Sqlite):
            descriptor = os.open(driver.path.parent, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                yield
            finally:
                os.close(descriptor)
            return
        with self.database.guarded("write"):
            connection = self.database.engine.connect()
        try:
            with self.database.guarded("write"):
                key = int.from_bytes(digest(self.user.encode())[:8], signed=True)
                connection.execute(select(func.pg_advisory_xact_lock(key)))
            yield
        finally:
            with self.database.guarded("write"):
                connection.close()

    def mailbox(self) -> Mailbox | None:
        rows = self.database.rows('SELECT body FROM mailboxes WHERE "user" = ?', self.user)
        return msgspec.msgpack.decode(rows[0][0], type=Mailbox) if rows else None

    def was_forgotten(self) -> bool:
        return bool(
            self.database.rows("SELECT 1 FROM forgotten WHERE digest = ?", digest(self.user.encode()))
        )

    def folders(self) -> dict[str, tuple[Role, Mark]]:
        rows = self.database.rows(
            'SELECT path, role, inode, version FROM folders WHERE "user" = ?', self.user
        )
        return {os.fsdecode(path): (Role(role), Mark(*mark)) for path, role, *mark in rows}

    def files_in(self, folder: str) -> Iterator[File]:
        """A page at a time, so that a large folder is never in memory twice."""
        sql, last = _FILE + "folder = ? AND stem > ? ORDER BY stem LIMIT ?", b""
        while rows := self.database.rows(sql, self.user, os.fsencode(folder), last, 2000):
            yield from (_copy(*row).file for row in rows)
            last = rows[-1][2]

    def copies_at(self, keys: Collection[Key]) -> dict[Key, Copy]:
        stems: dict[str, list[bytes]] = {}
        for folder, unique in keys:
            stems.setdefault(folder, []).append(os.fsencode(unique))
        sql = _FILE + "folder = ? AND stem IN ({})"
        copies = (_copy(*row) for f in stems for row in self._among(sql, stems[f], os.fsencode(f)))
        return {copy.file.key: copy for copy in copies}

    def copies_of(self, deliveries: Collection[bytes]) -> list[Copy]:
        return [_copy(*row) for row in self._among(_FILE + "delivery IN ({})", list(deliveries))]

    def entries(self, deliveries: Collection[bytes]) -> dict[bytes, Entry]:
        sql = """SELECT delivery, identity, body, moving, untaught_in, due FROM records
                 WHERE "user" = ? AND delivery IN ({})"""
        return {
            delivery: Entry(
                identity, msgspec.msgpack.decode(body, type=Record), bool(moving), role and Role(role), due
            )
            for delivery, identity, body, moving, role, due in self._among(sql, list(deliveries))
        }

    def latest_untaught(self, before: float, limit: int) -> list[bytes]:
        """Deliveries in the Inbox, oldest first."""
        sql = """SELECT delivery FROM records WHERE "user" = ? AND untaught_in = ? AND since < ?
                 ORDER BY since DESC LIMIT ?"""
        return [row[0] for row in self.database.rows(sql, self.user, Role.INBOX.value, before, limit)][::-1]

    @contextmanager
    def saving(self, mailbox: Mailbox) -> Iterator[Connection]:
        """A transaction that ends by saving `mailbox`."""
        with self.database.transaction() as connection:
            yield connection
            self.save_mailbox(connection, mailbox)

    def save_mailbox(self, connection: Connection, mailbox: Mailbox) -> None:
        put(connection, tables.mailboxes, [{"user": self.user, "body": msgspec.msgpack.encode(mailbox)}])

    def save_folders(self, connection: Connection, found: Mapping[str, tuple[Role, Mark]]) -> None:
        connection.execute(folders.delete().where(folders.c.user == self.user))
        rows = (
            {"path": os.fsencode(path), "role": role.value, **mark._asdict()}
            for path, (role, mark) in found.items()
        )
        put(connection, folders, ({"user": self.user, **row} for row in rows))

    def save_copies(self, connection: Connection, copies: Mapping[Key, Copy | None]) -> None:
        kept, dropped = [], []
        for (folder, unique), copy in copies.items():
            row: dict[str, object] = {
                "user": self.user,
                "folder": os.fsencode(folder),
                "stem": os.fsencode(unique),
            }
            if copy is None:
                dropped.append(row)
                continue
            info = os.fsencode(copy.file.name[len(unique) :])
            kept.append(row | {"holder": copy.file.holder, "info": info, "delivery": copy.delivery})
        put(connection, files, kept)
        if dropped:
            connection.execute(_DROP_FILE, dropped)

    def save_entries(self, connection: Connection, entries: Mapping[bytes, Entry | None]) -> None:
        keyed = [({"user": self.user, "delivery": delivery}, entry) for delivery, entry in entries.items()]
        put(connection, records, (key | _row(entry) for key, entry in keyed if entry))
        if dropped := [key for key, entry in keyed if not entry]:
            connection.execute(_DROP_RECORD, dropped)

    def wake_junk(self, connection: Connection, now: float) -> None:
        """Have the spam that settled in Junk unseen decided again."""
        settled = (
            records.c.user == self.user,
            records.c.untaught_in == Role.JUNK.value,
            records.c.due.is_(None),
        )
        connection.execute(records.update().where(*settled).values(due=now))

    def postpone(self, connection: Connection, until: float) -> None:
        early = records.c.user == self.user, records.c.due < until
        connection.execute(records.update().where(*early).values(due=until))

    def _among(self, sql: str, among: list[bytes], *values: bytes) -> list[Any]:
        return self.database.rows_among(sql, among, self.user, *values)


def all_mailboxes(database: Database) -> dict[str, Mailbox]:
    rows = database.rows('SELECT "user", body FROM mailboxes')
    return {user: msgspec.msgpack.decode(body, type=Mailbox) for user, body in rows}


def add_mailboxes(connection: Connection, new: Mapping[str, Mailbox]) -> None:
    """Rows that another daemon added meanwhile are kept."""
    rows = [{"user": user, "body": msgspec.msgpack.encode(mailbox)} for user, mailbox in new.items()]
    connection.execute(upsert(connection, tables.mailboxes).on_conflict_do_nothing(), rows)


def _copy(folder: bytes, holder: str, stem: bytes, info: bytes, delivery: bytes) -> Copy:
    return Copy(File(os.fsdecode(folder), holder, os.fsdecode(stem + info)), delivery)


def _row(entry: Entry) -> dict[str, object]:
    record = entry.record
    return {
        "identity": entry.identity,
        "body": msgspec.msgpack.encode(record),
        "judged_spam": record.judged_spam,
        "junked": record.junked,
        "since": record.since,
        "moving": entry.moving,
        "untaught_in": entry.untaught_in and entry.untaught_in.value,
        "due": entry.due,
    }
