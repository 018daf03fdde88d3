"""The watcher's tables: where each message is, and what has been decided about it.

Paths and file names are bytes, since they need not be UTF-8. `spamd.store.ledger` reads and writes one user's
rows.
"""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace
from sqlalchemy import (
    Boolean,
    Column,
    Connection,
    Double,
    Executable,
    Index,
    LargeBinary,
    Table,
    Text,
    select,
    text,
)

from spamd.feedback.record import Record
from spamd.mail.digests import digest
from spamd.store.database import Database
from spamd.store.reports import Report
from spamd.store.schema import metadata, upsert

# `body` is a `spamd.store.ledger.Mailbox`.
mailboxes = Table(
    "mailboxes",
    metadata,
    Column("user", Text, primary_key=True),
    Column("body", LargeBinary, nullable=False),
)

# Each folder as it was when all its files were last compared with the records.
folders = Table(
    "folders",
    metadata,
    Column("user", Text, primary_key=True),
    Column("path", LargeBinary, primary_key=True),
    Column("role", Text, nullable=False),
    Column("inode", Text, nullable=False),
    Column("version", Text, nullable=False),
    sqlite_with_rowid=False,
)

# A file's name is `stem` and `info`. `delivery` is empty for a file that cannot be read as mail.
files = Table(
    "files",
    metadata,
    Column("user", Text, primary_key=True),
    Column("folder", LargeBinary, primary_key=True),
    Column("stem", LargeBinary, primary_key=True),
    Column("holder", Text, nullable=False),
    Column("info", LargeBinary, nullable=False),
    Column("delivery", LargeBinary, nullable=False),
    # SQLite would read all of a user's files rather than use an index that lacks a wanted column.
    Index("files_by_delivery", "user", "delivery", "holder", "info"),
    sqlite_with_rowid=False,
)

# A row is a `spamd.store.ledger.Entry`. `body` is its `Record`; three fields are repeated for queries.
records = Table(
    "records",
    metadata,
    Column("user", Text, primary_key=True),
    Column("delivery", LargeBinary, primary_key=True),
    Column("identity", LargeBinary, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Column("judged_spam", Boolean),
    Column("junked", Boolean),
    Column("since", Double, nullable=False),
    Column("moving", Boolean, nullable=False),
    Column("untaught_in", Text),
    Column("due", Double),
    Index(
        "records_due", "due", sqlite_where=text("due IS NOT NULL"), postgresql_where=text("due IS NOT NULL")
    ),
    Index(
        "records_untaught",
        *("user", "untaught_in", "since"),
        sqlite_where=text("untaught_in IS NOT NULL"),
        postgresql_where=text("untaught_in IS NOT NULL"),
    ),
    sqlite_with_rowid=False,
)

# `body` is a `Report`.
watchers = Table(
    "watchers",
    metadata,
    Column("host", Text, primary_key=True),
    Column("body", LargeBinary, nullable=False),
)

# Digests of forgotten users, whose mail must not be taken for a new mailbox's history.
forgotten = Table("forgotten", metadata, Column("digest", LargeBinary, primary_key=True))


def forget_user(connection: Connection, user: str) -> None:
    """Drop all rows of a user. Mail that they still have is recorded anew, and teaches nothing."""
    drop_mailbox(connection, user)
    connection.execute(
        upsert(connection, forgotten).on_conflict_do_nothing(), {"digest": digest(user.encode())}
    )


def drop_mailbox(connection: Connection, user: str) -> None:
    for table in (mailboxes, folders, files, records):
        connection.execute(table.delete().where(table.c.user == user))


def forget_message(connection: Connection, identity: bytes, user: str | None) -> None:
    """Drop a message's verdict, so that it confirms nothing. Its place is kept, or a rescan would teach."""
    wanted = [records.c.identity == identity, *([] if user is None else [records.c.user == user])]
    rows = connection.execute(select(records.c.user, records.c.delivery, records.c.body).where(*wanted))
    for whose, delivery, body in rows.all():
        record = replace(msgspec.msgpack.decode(body, type=Record), judged_spam=None)
        update = records.update().where(records.c.user == whose, records.c.delivery == delivery)
        connection.execute(update.values(body=msgspec.msgpack.encode(record), judged_spam=None))


def save_report(connection: Connection, report: Report) -> None:
    put(connection, watchers, [{"host": report.host, "body": msgspec.msgpack.encode(report)}])


def due(database: Database, now: float, limit: int) -> dict[str, list[bytes]]:
    """The deliveries that are to be decided again, by user."""
    found: dict[str, list[bytes]] = {}
    sql = 'SELECT "user", delivery FROM records WHERE due <= ? ORDER BY due LIMIT ?'
    for user, delivery in database.rows(sql, now, limit):
        found.setdefault(user, []).append(delivery)
    return found


def put(connection: Connection, table: Table, rows: Iterable[dict[str, object]]) -> None:
    """Insert rows, or replace those with their keys."""
    if rows := list(rows):
        key = table, connection.dialect.name
        if key not in _statements:
            insert = upsert(connection, table)
            changed = {column.name: column for column in insert.excluded if not column.primary_key}
            _statements[key] = insert.on_conflict_do_update(index_elements=table.primary_key, set_=changed)
        connection.execute(_statements[key], rows)


_statements: dict[tuple[Table, str], Executable] = {}
"""Building an upsert takes longer than running it."""
