"""The watcher's mailboxes, folders, files and records."""

from alembic import op
from sqlalchemy import Boolean, Column, Double, LargeBinary, Text, text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "mailboxes", Column("user", Text, primary_key=True), Column("body", LargeBinary, nullable=False)
    )
    op.create_table(
        "folders",
        Column("user", Text, primary_key=True),
        Column("path", LargeBinary, primary_key=True),
        Column("role", Text, nullable=False),
        Column("inode", Text, nullable=False),
        Column("version", Text, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "files",
        Column("user", Text, primary_key=True),
        Column("folder", LargeBinary, primary_key=True),
        Column("stem", LargeBinary, primary_key=True),
        Column("holder", Text, nullable=False),
        Column("info", LargeBinary, nullable=False),
        Column("delivery", LargeBinary, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("files_by_delivery", "files", ["user", "delivery", "holder", "info"])
    op.create_table(
        "records",
        Column("user", Text, primary_key=True),
        Column("delivery", LargeBinary, primary_key=True),
        Column("identity", LargeBinary, nullable=False),
        Column("body", LargeBinary, nullable=False),
        Column("judged_spam", Boolean),
        Column("junked", Boolean),
        Column("since", Double, nullable=False),
        Column("moving", Boolean, nullable=False),
        Column("untaught_in", Text),
        Column("due", Double),
        sqlite_with_rowid=False,
    )
    for name, columns, condition in (
        ("records_due", ["due"], text("due IS NOT NULL")),
        ("records_untaught", ["user", "untaught_in", "since"], text("untaught_in IS NOT NULL")),
    ):
        op.create_index(name, "records", columns, sqlite_where=condition, postgresql_where=condition)
    op.create_table(
        "watchers", Column("host", Text, primary_key=True), Column("body", LargeBinary, nullable=False)
    )
    op.create_table("forgotten", Column("digest", LargeBinary, primary_key=True))
