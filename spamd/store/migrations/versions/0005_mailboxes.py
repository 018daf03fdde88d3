"""Maildir's files become the copies of any mail store."""

from alembic import op
from sqlalchemy import Column, Integer, LargeBinary, Text, column, literal, select, table

revision = "0005"
down_revision = "0004"

_FLAGS = {"S": 1, "R": 2, "F": 4, "P": 8, "T": 16}
_KEYWORDS = 32 | 64


def upgrade() -> None:
    op.alter_column("folders", "inode", new_column_name="identity")
    op.alter_column("folders", "version", new_column_name="cursor")
    copies = op.create_table(
        "copies",
        Column("user", Text, primary_key=True),
        Column("folder", LargeBinary, primary_key=True),
        Column("id", LargeBinary, primary_key=True),
        Column("flags", Integer, nullable=False),
        Column("locator", LargeBinary, nullable=False),
        Column("delivery", LargeBinary, nullable=False),
        sqlite_with_rowid=False,
    )
    files = table("files", *map(column, ("user", "folder", "stem", "holder", "info", "delivery")))
    op.create_index("files_by_name", "files", ["holder", "info"])
    for holder, info in op.get_bind().execute(select(files.c.holder, files.c.info).distinct()).all():
        flags = sum(flag for letter, flag in _FLAGS.items() if letter.encode() in info.partition(b":2,")[2])
        # What its keyword letters stand for is not known here. None of them is to seem newly set.
        flags |= _KEYWORDS * (info != info.upper())
        new = literal(flags), literal(holder.encode() + info)
        alike = select(files.c.user, files.c.folder, files.c.stem, *new, files.c.delivery)
        alike = alike.where(files.c.holder == holder, files.c.info == info)
        op.execute(copies.insert().from_select(copies.columns.keys(), alike))
    op.drop_table("files")
    op.create_index("copies_by_delivery", "copies", ["user", "delivery", "flags", "locator"])
    op.add_column("records", Column("fingerprint", LargeBinary))
    op.create_index("records_by_fingerprint", "records", ["fingerprint"])
    op.create_index("records_by_identity", "records", ["identity"])
