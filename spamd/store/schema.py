"""What all tables share. A change to a table needs a migration, and a test holds the two equal."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from compression.zstd import CompressionParameter
from functools import cache
from importlib import import_module
from itertools import chain
from operator import eq
from typing import cast

from sqlalchemy import BigInteger, Connection, Integer, MetaData, Table
from sqlalchemy.dialects.sqlite import Insert

metadata = MetaData()

CHECKSUMMED: dict[int, int] = {
    CompressionParameter.compression_level: 1,
    CompressionParameter.checksum_flag: 1,
}
"""The options of zstd for lessons and snapshots."""

RowNumber = BigInteger().with_variant(Integer, "sqlite")
"""In SQLite only a key of this exact type is the row's own address, and needs no index."""
CONSTANT = {"constant": True}
"""The `info` of a column that keeps its first value. Were it set again, SQLite would rewrite its index."""
ROWS_A_STATEMENT = 32
"""SQLite's driver keeps a compiled statement for each number of rows up to this."""
_MOST_VALUES = 500

Row = tuple[object, ...]
"""A value for each column, in order, of a type that the drivers take as it is."""


def in_batches[T](values: Sequence[T]) -> Iterator[Sequence[T]]:
    """As many at a time as one statement should name."""
    return (values[start : start + _MOST_VALUES] for start in range(0, len(values), _MOST_VALUES))


def insert_rows(connection: Connection, table: Table, rows: Sequence[Row], replace: bool = False) -> None:
    """With `replace`, in place of the rows that have their keys. Core's INSERT costs three times as much."""
    for start in range(0, len(rows), ROWS_A_STATEMENT):
        some = rows[start : start + ROWS_A_STATEMENT]
        statement = _insert(table, len(some), "?" if connection.dialect.name == "sqlite" else "%s", replace)
        connection.exec_driver_sql(statement, tuple(chain.from_iterable(some)))


def delete_rows(connection: Connection, table: Table, keys: Iterable[Row]) -> None:
    """A key has the values of the primary key's columns."""
    *leading, last = table.primary_key
    by_start = defaultdict(list)
    for *start, end in keys:
        by_start[*start].append(end)
    for values, ends in by_start.items():
        alike = table.delete().where(*map(eq, leading, values, strict=True))
        for some in in_batches(ends):
            connection.execute(alike.where(last.in_(some)))


@cache
def _insert(table: Table, count: int, mark: str, replace: bool) -> str:
    names = [f'"{column.name}"' for column in table.c]
    row = f"({', '.join([mark] * len(names))})"
    statement = f"INSERT INTO {table.name} ({', '.join(names)}) VALUES {', '.join([row] * count)}"
    if not replace:
        return statement
    key = ", ".join(f'"{column.name}"' for column in table.primary_key)
    changing = [it.name for it in table.c if not (it.primary_key or it.info == CONSTANT)]
    changed = ", ".join(f'"{name}" = excluded."{name}"' for name in changing)
    return f"{statement} ON CONFLICT ({key}) DO UPDATE SET {changed}"


def upsert(connection: Connection, table: Table) -> Insert:
    """The dialect's own INSERT. In both, it has `on_conflict_do_update` and `on_conflict_do_nothing`."""
    return cast(Insert, import_module(f"sqlalchemy.dialects.{connection.dialect.name}").insert(table))
