"""What is known of each user's mailbox as a whole, and the lock on it."""

import fcntl
import os
import struct
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec
from sqlalchemy import Column, Connection, LargeBinary, Table, Text, bindparam, func, select

from spamd.feedback.arrival import lately, site_files
from spamd.feedback.record import Habits
from spamd.mail.digests import digest
from spamd.store.database import Database
from spamd.store.drivers import Sqlite
from spamd.store.schema import insert_rows, metadata, upsert

# `body` is a `MailboxRow`.
mailboxes = Table(
    "mailboxes",
    metadata,
    Column("user", Text, primary_key=True),
    Column("body", LargeBinary, nullable=False),
)

# Digests of forgotten users, whose mail must not be taken for a new mailbox's history.
forgotten = Table("forgotten", metadata, Column("digest", LargeBinary, primary_key=True))

_ONE = select(mailboxes.c.body).where(mailboxes.c.user == bindparam("user"))


class MailboxRow(msgspec.Struct, rename={"stores": "templates", "bootstrapped": "taught_terms"}):
    """`found` is a time of the calendar; the others are seconds of watching."""

    found: float
    stores: tuple[str, ...] = ()
    """Where it has been found. Hosts may mount it at different places."""
    late: bool = False
    """It was not there at the first start."""
    recorded: bool = False
    """The mail that it held when it was found has its records."""
    resync: bool = False
    """Until the next whole scan is done, nothing teaches."""
    files_new: bool = False
    """Even during a resync, mail that nobody has judged or moved is judged and filed."""
    bootstrapped: int = 0
    """Not 0 once the mail that it held when it was found has been taught."""
    taught_sent: bool = False
    habits: Habits = Habits()
    clock: float = 0.0
    delivery_filed: float | None = None
    """When delivery was last seen to put spam into Junk."""
    delivery_passed: float | None = None
    """When tagged spam was last seen to arrive in the Inbox."""
    missing: float | None = None

    def silenced(self) -> MailboxRow:
        """The row of a new mailbox whose mail is to be recorded, and to teach nothing."""
        return msgspec.structs.replace(self, resync=True, bootstrapped=1, taught_sent=True)

    def spam_is_filed(self, now: float) -> bool | None:
        """Whether delivery files this user's spam; None if they have had none lately."""
        return lately(self.delivery_filed, now) or (False if lately(self.delivery_passed, now) else None)


def read_mailbox(database: Database, user: str) -> MailboxRow | None:
    rows = database.select(_ONE, user=user)
    return msgspec.msgpack.decode(rows[0][0], type=MailboxRow) if rows else None


def all_mailboxes(database: Database) -> dict[str, MailboxRow]:
    rows = database.select(select(mailboxes))
    return {user: msgspec.msgpack.decode(body, type=MailboxRow) for user, body in rows}


def delivery_files(database: Database) -> bool:
    """Whether a rule for everyone files spam, so that what stays in an Inbox is a user's choice."""
    rows = all_mailboxes(database).values()
    now = max((row.clock for row in rows), default=0.0)
    return site_files([vote for row in rows if (vote := row.spam_is_filed(now)) is not None])


def save_mailbox(connection: Connection, user: str, row: MailboxRow) -> None:
    insert_rows(connection, mailboxes, [(user, msgspec.msgpack.encode(row))], replace=True)


def add_mailboxes(database: Database, new: Mapping[str, MailboxRow]) -> None:
    """Rows that are there already are kept. A forgotten user's mail is to teach nothing."""
    silent = {row[0] for row in database.select(select(forgotten))}
    rows = [
        {
            "user": user,
            "body": msgspec.msgpack.encode(it.silenced() if digest(user.encode()) in silent else it),
        }
        for user, it in new.items()
    ]
    if rows:
        with database.transaction() as connection:
            connection.execute(upsert(connection, mailboxes).on_conflict_do_nothing(), rows)


def silence_all(database: Database, files_new: bool = False) -> None:
    """Have every mailbox recorded as it is at its next scan, with nothing learned from it."""
    for user in all_mailboxes(database):
        with editing(database, user) as row:
            row.resync, row.files_new = True, files_new


@contextmanager
def editing(database: Database, user: str) -> Iterator[MailboxRow]:
    with locked(database, user):
        yield (row := read_mailbox(database, user)) or MailboxRow(0.0)
        if row:
            with database.transaction() as connection:
                save_mailbox(connection, user, row)


@contextmanager
def locked(database: Database, user: str, scope: str = "users") -> Iterator[None]:
    """Sole use of a user's rows, among all threads and processes. It is no transaction, and may last long.

    A lock that is taken within another needs another `scope`.
    """
    number = int.from_bytes(digest(user.encode())[:8], signed=True)
    if isinstance(database.driver, Sqlite):
        with ExitStack() as stack:
            with database.guarded("write"):
                stack.enter_context(
                    _byte_lock(database.driver.path.with_name(f"{scope}.lock"), number % 2**62)
                )
            yield
        return
    with database.guarded("write"):
        connection = database.engine.connect().execution_options(isolation_level="AUTOCOMMIT")
    try:
        with database.guarded("write"):
            # A query that waited for it would run into the time-out that is meant for other locks.
            while not connection.scalar(select(func.pg_try_advisory_lock(number))):
                time.sleep(0.01)
        yield
    finally:
        with database.guarded("write"), connection:
            connection.execute(select(func.pg_advisory_unlock(number)))


@contextmanager
def _byte_lock(path: Path, offset: int) -> Iterator[None]:
    """Unlike POSIX's, an open file's lock keeps out other threads too. Only Linux has it for one byte."""
    with open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), "rb", buffering=0) as file:
        if os.geteuid() == 0:
            os.fchown(file.fileno(), (folder := path.parent.stat()).st_uid, folder.st_gid)
        if sys.platform == "linux":
            fcntl.fcntl(
                file, fcntl.F_OFD_SETLKW, struct.pack("hhqqi0q", fcntl.F_WRLCK, os.SEEK_SET, offset, 1, 0)
            )
        else:
            fcntl.flock(file, fcntl.LOCK_EX)
        yield
