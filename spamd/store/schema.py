"""What all tables share. A change to a table needs a migration, and a test holds the two equal."""

from importlib import import_module
from typing import cast

from sqlalchemy import BigInteger, Connection, Integer, MetaData, Table
from sqlalchemy.dialects.sqlite import Insert

metadata = MetaData()

RowNumber = BigInteger().with_variant(Integer, "sqlite")
"""In SQLite only a key of this exact type is the row's own address, and needs no index."""


def upsert(connection: Connection, table: Table) -> Insert:
    """The dialect's own INSERT. In both, it has `on_conflict_do_update` and `on_conflict_do_nothing`."""
    return cast(Insert, import_module(f"sqlalchemy.dialects.{connection.dialect.name}").insert(table))
