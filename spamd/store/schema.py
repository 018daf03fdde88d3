"""The tables. A change here needs a migration, and a test holds the two equal."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Connection,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)
from sqlalchemy.dialects import postgresql, sqlite

metadata = MetaData()

# In SQLite only a key of this exact type is the row's own address, and needs no index.
_Number = BigInteger().with_variant(Integer, "sqlite")

# One row, described by `spamd.store.site.SiteRow`.
site = Table(
    "site",
    metadata,
    Column("secret", LargeBinary, primary_key=True),
    Column("revision", LargeBinary, nullable=False),
    Column("head", BigInteger, nullable=False),
    Column("base", BigInteger, nullable=False),
    Column("terms_version", Integer, nullable=False),
    Column("terms_since", BigInteger, nullable=False),
)

# The journal. `body` is the whole lesson but for its terms, and is null once the lesson is undone.
lessons = Table(
    "lessons",
    metadata,
    Column("seq", _Number, primary_key=True, autoincrement=False),
    Column("key", LargeBinary, nullable=False, unique=True),
    Column("time", Double, nullable=False),
    Column("user", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("spam", Boolean, nullable=False),
    Column("identity", LargeBinary, nullable=False),
    Column("body", LargeBinary),
    Column("terms", LargeBinary),
    Index("lessons_by_identity", "identity"),
)

# All that was known after lesson `seq`: pieces, cut into parts. See `spamd.store.snapshots`.
snapshots = Table(
    "snapshots",
    metadata,
    Column("seq", BigInteger, primary_key=True),
    Column("part", Integer, primary_key=True),
    Column("piece", Integer, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

# How often each event happened in each hour. Hour 0 stands for all that is too old to keep apart.
tallies = Table(
    "tallies",
    metadata,
    Column("hour", Integer, primary_key=True),
    Column("event", Text, primary_key=True),
    Column("count", BigInteger, nullable=False),
)


def upsert(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that has `on_conflict_do_update` and `on_conflict_do_nothing`."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)
