"""What the checks found is kept with each verdict."""

from alembic import op
from sqlalchemy import Column, LargeBinary

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("verdicts", Column("findings", LargeBinary))
