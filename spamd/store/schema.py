"""What all tables share. A change to a table needs a migration, and a test holds the two equal."""

from sqlalchemy import BigInteger, Connection, Integer, MetaData, Table
from sqlalchemy.dialects import postgresql, sqlite

metadata = MetaData()

RowNumber = BigInteger().with_variant(Integer, "sqlite")
"""In SQLite only a key of this exact type is the row's own address, and needs no index."""


def upsert(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that has `on_conflict_do_update` and `on_conflict_do_nothing`."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)
