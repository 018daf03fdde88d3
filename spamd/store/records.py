"""What has been decided about each delivery to each user. Change a user's rows only while `locked`."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from os import fsdecode
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from spamd.feedback.record import Habits, Record
from spamd.mail.digests import digest
from spamd.mailstore.roles import GOOD, Role, levels
from spamd.mailstore.store import Flag
from spamd.store.copies import copies, folders
from spamd.store.database import AMONG, Database
from spamd.store.mailboxes import MailboxRow, forgotten, mailboxes, save_mailbox
from spamd.store.schema import CONSTANT, Row, delete_rows, insert_rows, metadata, upsert

# A row is a `RecordRow`. `body` is its `Record`; three fields are repeated for queries.
records = sa.Table(
    "records",
    metadata,
    sa.Column("user", sa.Text, primary_key=True),
    sa.Column("delivery", sa.LargeBinary, primary_key=True),
    sa.Column("identity", sa.LargeBinary, nullable=False, info=CONSTANT),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Column("judged_spam", sa.Boolean),
    sa.Column("junked", sa.Boolean),
    sa.Column("since", sa.Double, nullable=False),
    sa.Column("moving", sa.Boolean, nullable=False),
    sa.Column("untaught_in", sa.Text),
    sa.Column("due", sa.Double),
    sa.Column("fingerprint", sa.LargeBinary, info=CONSTANT),
    sa.Index("records_by_fingerprint", "fingerprint"),
    sa.Index("records_by_identity", "identity"),
    # The migration limits these two to the rows that have a time, or a folder to wait in.
    sa.Index("records_due", "due"),
    sa.Index("records_untaught", "user", "untaught_in", "since"),
    sqlite_with_rowid=False,
)

_USER, _LIMIT = sa.bindparam("user", type_=sa.Text), sa.bindparam("limit", type_=sa.Integer)
_ROWS = sa.select(records).where(records.c.user == _USER, records.c.delivery.in_(AMONG))
_ALIKE = sa.select(records.c.fingerprint, records.c.user, records.c.delivery).where(
    records.c.fingerprint.in_(AMONG)
)
_OF_MESSAGES = sa.select(records).where(records.c.identity.in_(AMONG))
_PLACES = (
    sa.select(
        records.c.identity, records.c.user, records.c.junked, copies.c.folder, folders.c.role, copies.c.flags
    )
    .outerjoin(copies, (copies.c.user == records.c.user) & (copies.c.delivery == records.c.delivery))
    .outerjoin(folders, (folders.c.user == copies.c.user) & (folders.c.path == copies.c.folder))
    .where(records.c.identity.in_(AMONG))
)
_DUE = sa.select(records.c.user, records.c.delivery).where(records.c.due <= sa.bindparam("now"))
_WAITING = (
    sa.select(records.c.delivery)
    .where(
        records.c.user == _USER, records.c.untaught_in == "inbox", records.c.since < sa.bindparam("before")
    )
    .order_by(records.c.since.desc())
    .limit(_LIMIT)
)


class RecordRow(NamedTuple):
    identity: bytes
    record: Record
    moving: bool = False
    """We are about to put it into Junk."""
    waits_in: Role | None = None
    due: float | None = None
    """When to decide again, even if nothing happens."""
    fingerprint: bytes | None = None


class Place(NamedTuple):
    """Where a user's copy of a message was last seen."""

    identity: bytes
    user: str
    junked: bool | None
    """Whether it last stood in Junk or in a good folder."""
    folder: str
    """Its name as a client shows it. Empty if the message has been deleted."""
    role: Role | None
    flags: Flag


class Records:
    """One user's rows."""

    def __init__(self, database: Database, user: str) -> None:
        self.database = database
        self.user = user

    def rows(self, deliveries: Collection[bytes]) -> dict[bytes, RecordRow]:
        found = self.database.select_among(_ROWS, deliveries, user=self.user)
        return {row.delivery: _record_row(row) for row in found}

    def renderings(self, fingerprints: Collection[bytes]) -> dict[bytes, bytes]:
        """The delivery that has each of some fingerprints."""
        found = self.database.select_among(_ALIKE, fingerprints)
        return {fingerprint: delivery for fingerprint, user, delivery in found if user == self.user}

    def deliveries(self, identity: bytes) -> list[bytes]:
        return [it for user, it in of_messages(self.database, [identity]) if user == self.user]

    def latest_waiting(self, before: float, limit: int) -> list[bytes]:
        """Deliveries that wait in the Inbox, oldest first."""
        rows = self.database.select(_WAITING, user=self.user, before=before, limit=limit)
        return [row.delivery for row in reversed(rows)]

    @contextmanager
    def saving(self, row: MailboxRow) -> Iterator[sa.Connection]:
        """A transaction that ends by saving the mailbox's row."""
        with self.database.transaction() as connection:
            yield connection
            save_mailbox(connection, self.user, row)

    def save(self, connection: sa.Connection, rows: Mapping[bytes, RecordRow | None]) -> None:
        """None drops a row."""
        keyed = [((self.user, it), row) for it, row in rows.items()]
        insert_rows(connection, records, [key + _of_row(row) for key, row in keyed if row], replace=True)
        delete_rows(connection, records, [key for key, row in keyed if not row])

    def wake_junk(self, connection: sa.Connection, now: float) -> None:
        """Have the spam that settled in Junk unseen decided again."""
        settled = records.c.user == self.user, records.c.untaught_in == "junk", records.c.due.is_(None)
        connection.execute(records.update().where(*settled).values(due=now))


def of_messages(database: Database, identities: Collection[bytes]) -> dict[tuple[str, bytes], RecordRow]:
    """Everyone's rows on some messages, by user and delivery."""
    return {(it.user, it.delivery): _record_row(it) for it in database.select_among(_OF_MESSAGES, identities)}


def places(database: Database, identities: Collection[bytes]) -> list[Place]:
    """One for each message and user. Of several copies, it is that in Junk, or else a good one."""
    found = []
    for identity, user, junked, path, role, flags in database.select_among(_PLACES, identities):
        flags, gone = Flag(flags or 0), path is None or flags & Flag.DELETED
        role = None if gone else Role(role or Role.OTHER)
        name = "" if gone else "Inbox" if role is Role.INBOX else "/".join(levels(fsdecode(path)))
        found.append(Place(identity, user, junked, name, role, flags))
    found.sort(key=lambda it: (it.role is Role.JUNK, it.role in GOOD, bool(it.role)))
    return list({place[:2]: place for place in found}.values())


def due(database: Database, now: float) -> dict[str, list[bytes]]:
    """The deliveries that are to be decided again, by user."""
    found: dict[str, list[bytes]] = {}
    for user, delivery in database.select(_DUE.order_by(records.c.due), now=now):
        found.setdefault(user, []).append(delivery)
    return found


def any_judged_spam(database: Database) -> bool:
    return bool(database.select(sa.select(records.c.user).where(records.c.judged_spam).limit(1)))


def forget_user(connection: sa.Connection, user: str) -> None:
    """Drop all rows of a user. Mail that they still have is recorded anew, and teaches nothing."""
    drop_mailbox(connection, user)
    _silence(connection, user)


def rename_mailbox(connection: sa.Connection, old: str, new: str) -> None:
    """Call this before the rows of every table are renamed, where those that `new` has of its own stand."""
    found = connection.execute(sa.select(mailboxes).where(mailboxes.c.user.in_([old, new]))).all()
    rows = {user: msgspec.msgpack.decode(body, type=MailboxRow) for user, body in found}
    if len(rows) == 2:
        if rows[new].habits == Habits():
            save_mailbox(connection, new, replace(rows[new], habits=rows[old].habits))
        connection.execute(folders.update().where(folders.c.user.in_([old, new])).values(cursor=""))
    _silence(connection, old)  # Its mailbox may not have been moved yet.


def _silence(connection: sa.Connection, user: str) -> None:
    row = {"digest": digest(user.encode())}
    connection.execute(upsert(connection, forgotten).on_conflict_do_nothing(), row)


def drop_mailbox(connection: sa.Connection, user: str) -> None:
    for table in (mailboxes, folders, copies, records):
        connection.execute(table.delete().where(table.c.user == user))


def forget_message(connection: sa.Connection, identity: bytes, user: str | None) -> None:
    """Drop a message's verdict, so that it confirms nothing. Its place is kept, or a rescan would teach."""
    wanted = [records.c.identity == identity, *([] if user is None else [records.c.user == user])]
    for found in connection.execute(sa.select(records).where(*wanted)).all():
        row = _record_row(found)
        unjudged = row._replace(record=replace(row.record, judged_spam=None, other=None), waits_in=None)
        insert_rows(connection, records, [(found.user, found.delivery, *_of_row(unjudged))], replace=True)


def _record_row(row: Any) -> RecordRow:
    record, waits_in = msgspec.msgpack.decode(row.body, type=Record), row.untaught_in
    return RecordRow(row.identity, record, row.moving, waits_in and Role(waits_in), row.due, row.fingerprint)


def _of_row(row: RecordRow) -> Row:
    identity, record, moving, waits_in, due, fingerprint = row
    encoded = msgspec.msgpack.encode(record), record.judged_spam, record.junked, record.since
    return identity, *encoded, moving, waits_in and waits_in.value, due, fingerprint
