"""Lessons that have been undone. They are set aside whole, so that an undo can itself be taken back."""

import secrets
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from spamd.store.database import Database
from spamd.store.journal import ROWS, LessonRow, lesson_rows, lessons
from spamd.store.schema import RowNumber, in_batches, metadata
from spamd.store.tallies import TEACHING, count, event

undone = sa.Table(
    "undone",
    metadata,
    sa.Column("seq", RowNumber, primary_key=True, autoincrement=False),
    sa.Column("undo", sa.Text, nullable=False),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("body", sa.LargeBinary, nullable=False),
    sa.Column("terms", sa.LargeBinary),
)
_WITH_LESSON = lessons.c.seq == undone.c.seq


class Undo(NamedTuple):
    """An undo that can be taken back."""

    id: str
    time: float
    user: str
    lessons: int


def listed(database: Database) -> list[Undo]:
    """Newest first."""
    each = undone.c.undo, undone.c.time, lessons.c.user
    query = sa.select(*each, sa.func.count()).where(_WITH_LESSON, lessons.c.kind.in_(TEACHING))
    return list(map(Undo._make, database.select(query.group_by(*each).order_by(undone.c.time.desc()))))


def set_aside(connection: sa.Connection, rows: Sequence[LessonRow], now: float) -> str:
    """Keep a copy of lessons that are about to be emptied. Returns the undo's id."""
    undo = secrets.token_hex(4)
    whole = sa.select(lessons.c.seq, sa.literal(undo), sa.literal(now), lessons.c.body, lessons.c.terms)
    for seqs in in_batches([row.seq for row in rows]):
        connection.execute(undone.insert().from_select(list(undone.c), whole.where(lessons.c.seq.in_(seqs))))
    return undo


def put_back(connection: sa.Connection, undo: str) -> list[LessonRow]:
    """Let the lessons of an undo stand again, each in its old place."""
    own = undone.c.undo == undo
    connection.execute(
        lessons.update().where(_WITH_LESSON, own).values(body=undone.c.body, terms=undone.c.terms)
    )
    rows = lesson_rows(connection.execute(ROWS.where(lessons.c.seq.in_(sa.select(undone.c.seq).where(own)))))
    connection.execute(undone.delete().where(own))
    count(connection, Counter(event(row.time, f"redone.{row.kind}", row.spam) for row in rows))
    return rows


def expire(connection: sa.Connection, base: int) -> None:
    connection.execute(undone.delete().where(undone.c.seq <= base))
