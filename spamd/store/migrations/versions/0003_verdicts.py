"""Verdicts get their ids, the sender's name and the findings of checks, and can be searched."""

import re
from collections.abc import Sequence
from typing import Any

from alembic import op
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Integer,
    LargeBinary,
    Text,
    column,
    select,
    table,
    text,
)

from spamd.mail.printable import printable
from spamd.store.text_index import BLOCK_ROWS, fold

revision = "0003"
down_revision = "0002"

_KEPT = ("time", "identity", "user", "spam", "score", "way", "reasons", "sender", "subject", "why", "sketch")
_ESCAPE = re.compile(r"\\(?:x[0-9a-f]{2}|u[0-9a-f]{4}|U00(?:0[0-9a-f]|10)[0-9a-f]{4})")


def upgrade() -> None:
    op.rename_table("verdicts", "old_verdicts")
    verdicts = op.create_table(
        "verdicts",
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
    )
    old = table("old_verdicts", *(column(name, verdicts.c[name].type) for name in _KEPT))
    connection, seq = op.get_bind(), 0
    with connection.execute(select(old).order_by(old.c.time).execution_options(yield_per=5000)) as result:
        for rows in result.partitions():
            connection.execute(verdicts.insert(), [_row(n, it) for n, it in enumerate(rows, seq)])
            seq += len(rows)
    op.drop_table("old_verdicts")
    for name, columns in {"time": [], "identity": [], "block": [], "user": ["time"]}.items():
        op.create_index(f"verdicts_by_{name}", "verdicts", [name, *columns])
    for name, condition in {
        "with_sender": text("sender IS NOT NULL"),
        "with_sketch": text("sketch IS NOT NULL"),
        "without_findings": text("findings IS NULL"),
    }.items():
        op.create_index(
            f"verdicts_{name}", "verdicts", ["time"], sqlite_where=condition, postgresql_where=condition
        )
    if connection.dialect.name == "postgresql" and seq:
        op.execute("ANALYZE verdicts")
    op.create_table(
        "text_index",
        Column("page", Integer, primary_key=True),
        Column("segment", Integer, primary_key=True),
        Column("data", LargeBinary, nullable=False),
    )


def _row(seq: int, values: Sequence[Any]) -> dict[str, object]:
    """Version 0.1.0 logged a message's identity as its id, and escaped more characters than are now."""
    row: dict[str, Any] = dict(zip(_KEPT, values, strict=True))
    if subject := row["subject"]:
        row["subject"] = printable(_ESCAPE.sub(lambda it: chr(int(it[0][2:], 16)), subject))
    identity = row["identity"]
    search = "\n".join(map(fold, (identity.hex(), f"<{row['sender'] or ''}>", row["subject"] or "")))
    return row | {"seq": seq, "block": seq // BLOCK_ROWS, "id": identity.hex(), "search": search}
