"""Inserting many rows in few statements.

SQLite's driver lets go of the interpreter for each statement, and while mail flows it is dear to get back.
"""

from collections.abc import Sequence
from itertools import chain

from sqlalchemy import Connection, Table

_SIZES = (128, 32, 8, 1)
"""Drivers keep each statement that they have compiled, so there are only a few."""


def insert_rows(connection: Connection, table: Table, rows: Sequence[tuple[object, ...]]) -> None:
    """Each row has a value for every column, in the table's order."""
    columns = ", ".join(f'"{column.name}"' for column in table.columns)
    mark = "?" if connection.dialect.paramstyle == "qmark" else "%s"
    marks = f"({', '.join([mark] * len(table.columns))})"
    start = 0
    for size in _SIZES:
        while len(some := rows[start : start + size]) == size:
            sql = f"INSERT INTO {table.name} ({columns}) VALUES {', '.join([marks] * size)}"
            connection.exec_driver_sql(sql, tuple(chain.from_iterable(some)))
            start += size
