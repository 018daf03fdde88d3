"""Searching the history of verdicts, and keeping its text index up to date."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import ColumnElement, FromClause, Select, func, select

from spamd.mail.printable import printable
from spamd.store import text_index
from spamd.store.database import AMONG, Database
from spamd.store.text_index import SEGMENT_BLOCKS
from spamd.store.verdicts import VerdictRow, from_rows, recipient_mark, verdicts

_BLOCKS_AT_ONCE = 128
_FEW_ROWS = 20_000
"""A user who has no more verdicts than this is searched without the text index."""
_MOST_COPIES = 1000
_IDENTITY = re.compile("[0-9a-f]{32}")
_ANY_SHARED = (
    select(verdicts.c.time)
    .where(verdicts.c.user.is_(None))
    .order_by(verdicts.c.user, verdicts.c.time)
    .limit(1)
)


class Position(NamedTuple):
    """A verdict's place in the order of the history."""

    time: float
    seq: int


class Query(Struct, frozen=True):
    text: str = ""
    """A part of the sender, the display name, the subject or an id, in any letter case."""
    user: str | None = None
    """Their own verdicts, and the shared ones on mail that was addressed to them."""
    since: float = 0.0
    before: Position = Position(math.inf, 0)
    spam: bool | None = None


def find(database: Database, query: Query, limit: int) -> list[VerdictRow]:
    """The newest verdicts that match, newest first."""
    text = text_index.fold(printable(query.text.strip()))
    texts = [text] if text else []
    found = _positions(database, query, texts, limit)
    if query.user is not None and database.select(_ANY_SHARED):
        found += _positions(database, replace(query, user=None), [*texts, recipient_mark(query.user)], limit)
    if _IDENTITY.fullmatch(text):
        named = select(verdicts).where(verdicts.c.identity == bytes.fromhex(text))
        found += database.select(_newest(_apart(named), query, limit))
    seqs = [seq for _, seq in sorted({(time, seq) for time, seq in found}, reverse=True)[:limit]]
    return numbered(database, seqs)


def numbered(database: Database, seqs: Sequence[int]) -> list[VerdictRow]:
    """Those of some verdicts that are still kept, newest first."""
    rows = from_rows(database.select_among(select(verdicts).where(verdicts.c.seq.in_(AMONG)), seqs))
    return sorted(rows, key=lambda it: (it.time, it.seq), reverse=True)


def by_id(database: Database, given: str) -> list[VerdictRow]:
    """The verdicts with this id; or else those with this Message-ID, queue id or identity. Newest first."""
    wanted = text_index.fold(given.strip().strip("<>"))
    if not wanted:
        return []
    found = find(database, Query(wanted), _MOST_COPIES)
    return [it for it in found if it.id == wanted] or [
        it
        for it in found
        if wanted in map(text_index.fold, (it.message_id.strip("<>"), it.queue_id, it.identity.hex()))
    ]


def index_segment(database: Database, pace: Callable[[], None] = lambda: None) -> bool:
    """Index the latest whole segment that is not yet, and say whether there was one."""
    blocks = _blocks(database)
    whole = range(blocks.start // SEGMENT_BLOCKS, (blocks.stop - 1) // SEGMENT_BLOCKS)
    segment = max(set(whole) - text_index.segments(database), default=None) if whole else None
    if segment is None:
        return False
    first, rows = segment * SEGMENT_BLOCKS, defaultdict(list)
    within = verdicts.c.block.between(first, first + SEGMENT_BLOCKS - 1)
    for block, time, text in database.select(
        select(verdicts.c.block, verdicts.c.time, verdicts.c.search).where(within)
    ):
        rows[block].append((time, text))
    built = text_index.build(rows, pace)
    with database.transaction() as connection:
        text_index.save(connection, segment, built)
    return True


def _positions(database: Database, query: Query, texts: list[str], limit: int) -> list[tuple[float, int]]:
    if not texts:
        return list(database.select(_newest(verdicts, query, limit)))
    matching = select(verdicts.c.time, verdicts.c.seq, verdicts.c.user, verdicts.c.spam).where(
        *(verdicts.c.search.contains(text, autoescape=True) for text in texts)
    )
    if query.user is not None:
        own = verdicts.c.user == query.user
        if not database.select(
            select(verdicts.c.time).where(own).order_by(verdicts.c.time).offset(_FEW_ROWS).limit(1)
        ):
            return list(database.select(_newest(_apart(matching.where(own)), query, limit)))
    blocks = [
        (latest, block)
        for latest, earliest, block in text_index.candidates(database, texts, _blocks(database))
        if latest >= query.since and earliest <= query.before.time
    ]
    found: list[tuple[float, int]] = []
    for start in range(0, len(blocks), _BLOCKS_AT_ONCE):
        if len(found) == limit and blocks[start][0] < found[-1][0]:
            break
        among = verdicts.c.block.in_([block for _, block in blocks[start : start + _BLOCKS_AT_ONCE]])
        more = database.select(_newest(_apart(matching.where(among)), query, limit))
        found = sorted([*found, *map(tuple, more)], reverse=True)[:limit]
    return found


def _apart(rows: Select[*tuple[Any, ...]]) -> FromClause:
    """Read these rows first. The planner would rather walk the whole table in the order of time."""
    return rows.cte().prefix_with("MATERIALIZED")


def _newest(rows: FromClause, query: Query, limit: int) -> Select[float, int]:
    time, seq, before = rows.c.time, rows.c.seq, query.before
    wanted: list[ColumnElement[bool]] = [time >= query.since, time <= before.time]
    wanted.append((time < before.time) | (seq < before.seq))
    wanted += [rows.c[name] == it for name in ("user", "spam") if (it := getattr(query, name)) is not None]
    return select(time, seq).where(*wanted).order_by(time.desc(), seq.desc()).limit(limit)


_ENDS = select(*(select(end(verdicts.c.block)).scalar_subquery() for end in (func.min, func.max)))


def _blocks(database: Database) -> range:
    first, last = next(iter(database.select(_ENDS)), (None, None))
    return range(0) if first is None or last is None else range(first, last + 1)
