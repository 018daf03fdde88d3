"""The terms no longer have a version."""

from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    # A daemon of 0.1.0 that still runs on another host reads these ten times a second. It now finds that
    # the state is newer, stops using it, and goes on judging by the model in its memory.
    op.drop_column("site", "terms_version")
    op.drop_column("site", "terms_since")
