"""The site, its journal and snapshots, and the history of verdicts."""

import secrets

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, LargeBinary, Text, text

revision = "0001"
down_revision = None


def upgrade() -> None:
    site = op.create_table(
        "site",
        Column("secret", LargeBinary, primary_key=True),
        Column("revision", LargeBinary, nullable=False),
        Column("head", BigInteger, nullable=False),
        Column("base", BigInteger, nullable=False),
        Column("terms_version", Integer, nullable=False),
        Column("terms_since", BigInteger, nullable=False),
    )
    zeros = dict.fromkeys(("head", "base", "terms_version", "terms_since"), 0)
    op.bulk_insert(site, [{"secret": secrets.token_bytes(32), "revision": secrets.token_bytes(8), **zeros}])
    op.create_table(
        "lessons",
        Column("seq", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False),
        Column("key", LargeBinary, nullable=False, unique=True),
        Column("time", Double, nullable=False),
        Column("user", Text, nullable=False),
        Column("kind", Text, nullable=False),
        Column("spam", Boolean, nullable=False),
        Column("identity", LargeBinary, nullable=False),
        Column("body", LargeBinary),
        Column("terms", LargeBinary),
    )
    op.create_index("lessons_by_identity", "lessons", ["identity"])
    op.create_table(
        "snapshots",
        Column("seq", BigInteger, primary_key=True),
        Column("part", Integer, primary_key=True),
        Column("piece", Integer, nullable=False),
        Column("data", LargeBinary, nullable=False),
    )
    op.create_table(
        "verdicts",
        Column("time", Double, nullable=False),
        Column("identity", LargeBinary, nullable=False),
        Column("user", Text),
        Column("spam", Boolean, nullable=False),
        Column("score", Double, nullable=False),
        Column("way", Text, nullable=False),
        Column("reasons", Text, nullable=False),
        Column("sender", Text),
        Column("subject", Text),
        Column("why", LargeBinary),
        Column("sketch", LargeBinary),
    )
    op.create_index("verdicts_by_time", "verdicts", ["time"])
    op.create_index("verdicts_by_identity", "verdicts", ["identity"])
    for column in ("sender", "sketch"):
        kept = text(f"{column} IS NOT NULL")
        op.create_index(
            f"verdicts_with_{column}", "verdicts", ["time"], sqlite_where=kept, postgresql_where=kept
        )
    op.create_table(
        "tallies",
        Column("hour", Integer, primary_key=True),
        Column("event", Text, primary_key=True),
        Column("count", BigInteger, nullable=False),
    )
