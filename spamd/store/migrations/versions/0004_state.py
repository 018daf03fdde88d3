"""The terms no longer have a version. Each process reports its troubles."""

from alembic import op
from sqlalchemy import Column, Double, Integer, Text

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
        Column("troubles", Text, nullable=False),
    )
