"""The terms lose their version. New tables: troubles, undone lessons, subjects, the trial and digests."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, LargeBinary, Text

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    # A daemon of 0.1.0 that still runs on another host reads these ten times a second. It now finds that
    # the state is newer, stops using it, and goes on judging by the model in its memory.
    op.drop_column("site", "terms_version")
    op.drop_column("site", "terms_since")
    op.create_table(
        "processes",
        Column("host", Text, primary_key=True),
        Column("pid", Integer, primary_key=True),
        Column("time", Double, nullable=False),
        Column("troubles", LargeBinary, nullable=False),
    )
    number = BigInteger().with_variant(Integer, "sqlite")
    op.create_table(
        "undone",
        Column("seq", number, primary_key=True, autoincrement=False),
        Column("undo", Text, nullable=False),
        Column("time", Double, nullable=False),
        Column("body", LargeBinary, nullable=False),
        Column("terms", LargeBinary),
    )
    op.create_table(
        "subjects",
        Column("seq", number, primary_key=True, autoincrement=False),
        Column("time", Double, nullable=False),
        Column("subject", Text, nullable=False),
    )
    op.execute(
        """INSERT INTO subjects SELECT lessons.seq, min(verdicts.time), max(verdicts.subject)
           FROM lessons JOIN verdicts ON verdicts.identity = lessons.identity
           WHERE lessons.body IS NOT NULL AND verdicts.subject <> '' GROUP BY lessons.seq"""
    )
    op.create_table(
        "trials",
        Column("user", Text, primary_key=True),
        Column("identity", LargeBinary, primary_key=True),
        Column("time", Double, nullable=False),
        Column("ours", Boolean, nullable=False),
        Column("theirs", Boolean, nullable=False),
        Column("said", Boolean),
    )
    op.create_index("trials_by_time", "trials", ["time"])
    op.create_table(
        "digests",
        Column("user", Text, primary_key=True),
        Column("day", Integer, primary_key=True),
        Column("time", Double, nullable=False),
        Column("identity", LargeBinary),
    )
    op.create_index("digests_by_identity", "digests", ["identity"])
    op.create_index("digests_by_time", "digests", ["time"])
