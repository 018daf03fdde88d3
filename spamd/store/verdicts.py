"""The history of verdicts: storing it, reading it, and letting it expire."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Connection,
    Double,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    delete,
    func,
    select,
    update,
)

from spamd.mail.digests import digest
from spamd.store import text_index
from spamd.store.database import AMONG, Database
from spamd.store.schema import Row, insert_rows, metadata
from spamd.store.tallies import DAY, count, event, merge_hours
from spamd.store.text_index import SEGMENT_BLOCKS

# A row is a `VerdictRow`. `block` and `search` are its place and its folded text for `spamd.store.search`.
verdicts = Table(
    "verdicts",
    metadata,
    Column("seq", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False),
    Column("block", BigInteger, nullable=False),
    Column("time", Double, nullable=False),
    Column("user", Text),
    Column("spam", Boolean, nullable=False),
    Column("score", Double, nullable=False),
    Column("search", Text, nullable=False),
    Column("id", Text, nullable=False),
    Column("identity", LargeBinary, nullable=False),
    Column("way", Text, nullable=False),
    Column("reasons", Text, nullable=False),
    *(Column(name, Text) for name in ("queue_id", "sender", "name", "subject", "message_id", "route")),
    Column("proven", Boolean),
    *(Column(name, LargeBinary) for name in ("trace", "findings", "why", "sketch")),
    Index("verdicts_by_time", "time"),
    Index("verdicts_by_identity", "identity"),
    Index("verdicts_by_block", "block"),
    Index("verdicts_by_user", "user", "time"),
)
# Expiry looks only at the rows that it may change. The migration makes these for PostgreSQL too.
for _name, _rows in {
    "with_sender": verdicts.c.sender.is_not(None),
    "with_sketch": verdicts.c.sketch.is_not(None),
    "without_findings": verdicts.c.findings.is_(None),
}.items():
    Index(f"verdicts_{_name}", verdicts.c.time, sqlite_where=_rows)

BARE_DAYS = 35
"""A verdict is kept at least this long without its text, since a late drag needs its findings."""
HOURLY_DAYS = 92
MOST_VERDICTS = 1_000_000
"""Older ones than these are kept only for their findings."""

Why = Sequence[tuple[str, str, float]]
"""The kind, text and points of the clues that weighed most."""
_PACKED = {"why": Why, "findings": tuple[str, ...]}
_PRIVATE = ("sender", "name", "subject", "message_id", "route", "why", "sketch")
"""These expire after `history.keep_days`, and are then read as empty."""


class VerdictRow(msgspec.Struct, frozen=True):
    time: float
    identity: bytes
    user: str | None
    """None for a shared verdict."""
    spam: bool
    score: float
    way: str
    id: str = ""
    queue_id: str = ""
    reasons: str = ""
    """The names of the verdict's reasons, between commas."""
    findings: tuple[str, ...] = ()
    """What the checks found."""
    trace: bytes = b""
    """A digest of the topmost Received field. It tells two deliveries of one message apart."""
    sender: str = ""
    name: str = ""
    """The sender's display name."""
    subject: str = ""
    message_id: str = ""
    route: str = ""
    """The service that sent it, or else the network of its host."""
    proven: bool = False
    """Whether SPF or DKIM proved the sender's domain."""
    sketch: bytes = b""
    why: Why = ()
    recipients: Sequence[str] = ()
    """The users whom a shared verdict was for. They can be searched by, but are not read back."""
    seq: int = 0
    """Its number, once it is stored."""


_NEWEST_FIRST = select(verdicts).order_by(verdicts.c.time.desc())


def recent(database: Database, limit: int, user: str | None = None) -> list[VerdictRow]:
    """The newest verdicts, of all or of one user, newest first."""
    whose = [] if user is None else [verdicts.c.user == user]
    return from_rows(database.select(_NEWEST_FIRST.where(*whose).limit(limit)))


_OF_MESSAGES = select(verdicts).where(verdicts.c.identity.in_(AMONG))


def of_messages(database: Database, identities: Sequence[bytes]) -> list[VerdictRow]:
    """Every verdict on some messages, newest first."""
    return sorted(from_rows(database.select_among(_OF_MESSAGES, identities)), key=lambda it: -it.time)


def has_loop(database: Database, since: float, times: int, seconds: float) -> bool:
    """Whether the proxy has judged one message for one user so many times within so many seconds."""
    time, proxied = verdicts.c.time, verdicts.c.way.in_(["smtp", "lmtp"])
    each = select(func.count()).where(time >= since, proxied).group_by(verdicts.c.identity, verdicts.c.user)
    return bool(
        database.select(
            each.having(func.count() >= times, func.max(time) - func.min(time) < seconds).limit(1)
        )
    )


def histogram(database: Database, since: float) -> dict[int, int]:
    """How many scores there were from each whole number up to the next."""
    whole = func.floor(verdicts.c.score)
    query = select(whole, func.count()).where(verdicts.c.time >= since).group_by(whole).order_by(whole)
    return {int(score): count for score, count in database.select(query)}


def by_user(database: Database, since: float) -> dict[str | None, tuple[int, int]]:
    """How much ham and spam each user has had. None stands for shared verdicts."""
    # Grouped by the bare column, SQLite would read the whole index of users, however short the period.
    user, spam = verdicts.c.user + "", verdicts.c.spam
    period = select(user.label("user"), spam).where(verdicts.c.time >= since).subquery()
    query = select(period.c.user, func.count().filter(~period.c.spam), func.count().filter(period.c.spam))
    return {name: (ham, spam) for name, ham, spam in database.select(query.group_by(period.c.user))}


def from_rows(rows: Sequence[Any]) -> list[VerdictRow]:
    def read(row: Any) -> VerdictRow:
        fields = {name: it for name, it in zip(row._fields, row, strict=True) if it is not None}
        del fields["block"], fields["search"]
        for name in fields.keys() & _PACKED:
            fields[name] = msgspec.msgpack.decode(fields[name], type=_PACKED[name])
        fields.setdefault("user", None)
        return VerdictRow(**fields)

    return list(map(read, rows))


def recipient_mark(user: str) -> str:
    """Stands for a user in the text of a shared verdict: a digest of the name, in private-use characters."""
    return "".join(chr(0xE000 + byte) for byte in digest(user.encode(errors="replace"))[:6])


def record(database: Database, entries: Sequence[VerdictRow]) -> None:
    rows = list(map(_to_row, entries))
    with database.transaction() as connection:
        # Numbers are given under a lock, so that no row turns up later in a segment that has been indexed.
        connection.exec_driver_sql(database.driver.exclusive)
        last = connection.scalar(_LAST_SEQ)
        first = max(0 if last is None else last + 1, text_index.end(connection))
        numbered = [(seq, seq // text_index.BLOCK_ROWS, *row) for seq, row in enumerate(rows, first)]
        insert_rows(connection, verdicts, numbered)
        count(connection, Counter([event(entry.time, "verdict", entry.spam) for entry in entries]))


_LAST_SEQ = select(func.max(verdicts.c.seq))


def _to_row(it: VerdictRow) -> Row:
    """The columns from `time` on."""
    texts = (it.id, it.queue_id, it.message_id, f"{it.name} <{it.sender}>", it.subject)
    search = "\n".join([*map(text_index.fold, texts), *map(recipient_mark, it.recipients)])
    findings = it.findings and [fact.encode(errors="replace").decode() for fact in it.findings]
    return (
        *(it.time, it.user, it.spam, it.score, search, it.id, it.identity, it.way, it.reasons, it.queue_id),
        *(it.sender, it.name, it.subject, it.message_id, it.route, it.proven, it.trace),
        msgspec.msgpack.encode(findings) if findings else None,
        msgspec.msgpack.encode(it.why) if it.why else None,
        it.sketch or None,
    )


def erase(connection: Connection, *conditions: ColumnElement[bool]) -> None:
    """Delete verdicts, and the parts of the text index that were made from them. Those are made anew."""
    erased = connection.scalars(delete(verdicts).where(*conditions).returning(verdicts.c.block))
    text_index.drop(connection, {block // SEGMENT_BLOCKS for block in erased})


def forget_user(connection: Connection, user: str) -> None:
    erase(connection, verdicts.c.user == user)
    _replace_mark(connection, recipient_mark(user), "")


def rename_user(connection: Connection, old: str, new: str) -> None:
    connection.execute(update(verdicts).where(verdicts.c.user == old).values(user=new))
    _replace_mark(connection, recipient_mark(old), recipient_mark(new))


def _replace_mark(connection: Connection, old: str, new: str) -> None:
    marked = update(verdicts).where(verdicts.c.user.is_(None), verdicts.c.search.contains(old))
    changed = marked.values(search=func.replace(verdicts.c.search, old, new)).returning(verdicts.c.block)
    text_index.drop(connection, {block // SEGMENT_BLOCKS for block in connection.scalars(changed)})


def expire(database: Database, now: float, keep_days: float, sketches: int) -> None:
    time = verdicts.c.time
    with database.transaction() as connection:
        surplus = _time_of_nth(connection, MOST_VERDICTS)
        connection.execute(delete(verdicts).where(time <= surplus, verdicts.c.findings.is_(None)))
        _drop_text(connection, max(surplus, now - keep_days * DAY))
        connection.execute(delete(verdicts).where(time <= now - max(keep_days, BARE_DAYS) * DAY))
        first = connection.scalar(select(func.min(verdicts.c.block)))
        text_index.drop_before(connection, None if first is None else first // SEGMENT_BLOCKS)
        past_window = time <= _time_of_nth(connection, sketches)
        connection.execute(
            update(verdicts).where(past_window, verdicts.c.sketch.is_not(None)).values(sketch=None)
        )
        merge_hours(connection, now - HOURLY_DAYS * DAY)


def _drop_text(connection: Connection, until: float) -> None:
    """A segment is indexed anew once the last of its text has gone."""
    block, has_text = verdicts.c.block, verdicts.c.sender.is_not(None)
    ids = verdicts.c.id + "\n" + func.lower(func.coalesce(verdicts.c.queue_id, ""))
    baring = (
        update(verdicts)
        .where(verdicts.c.time <= until, has_text)
        .values(search=ids, **dict.fromkeys(_PRIVATE))
    )
    for segment in {it // SEGMENT_BLOCKS for it in connection.scalars(baring.returning(block))}:
        within = block.between(segment * SEGMENT_BLOCKS, (segment + 1) * SEGMENT_BLOCKS - 1)
        if not connection.scalar(select(func.count(verdicts.c.sender)).where(within)):
            text_index.drop(connection, [segment])


def _time_of_nth(connection: Connection, newer: int) -> float:
    time = verdicts.c.time
    return connection.scalar(select(time).order_by(time.desc()).offset(newer).limit(1)) or 0.0
