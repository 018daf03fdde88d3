"""What all tables share. A change to a table needs a migration, and a test holds the two equal."""

from collections.abc import Sequence
from importlib import import_module
from itertools import chain
from typing import cast

from sqlalchemy import BigInteger, Connection, Integer, MetaData, Table
from sqlalchemy.dialects.sqlite import Insert

metadata = MetaData()

RowNumber = BigInteger().with_variant(Integer, "sqlite")
"""In SQLite only a key of this exact type is the row's own address, and needs no index."""
ROWS_A_STATEMENT = 32
"""SQLite's driver keeps a compiled statement for each number of rows up to this."""


def insert_rows(connection: Connection, table: Table, rows: Sequence[tuple[object, ...]]) -> None:
    """Each has a plain value for each column, in order. Core's INSERT of the same costs three times as much."""
    names = ", ".join(f'"{name}"' for name in table.c.keys())  # noqa: SIM118
    marks = ", ".join(["?" if connection.dialect.paramstyle == "qmark" else "%s"] * len(table.c))
    for start in range(0, len(rows), ROWS_A_STATEMENT):
        some = rows[start : start + ROWS_A_STATEMENT]
        statement = f"INSERT INTO {table.name} ({names}) VALUES " + ", ".join([f"({marks})"] * len(some))
        connection.exec_driver_sql(statement, tuple(chain.from_iterable(some)))


def upsert(connection: Connection, table: Table) -> Insert:
    """The dialect's own INSERT. In both, it has `on_conflict_do_update` and `on_conflict_do_nothing`."""
    return cast(Insert, import_module(f"sqlalchemy.dialects.{connection.dialect.name}").insert(table))
