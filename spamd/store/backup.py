"""The backup file: every table, in a form that belongs to no database.

After one line of text that names the format comes a zstd frame with a checksum. It holds msgpack values,
each after its length in four bytes: a `Header`, then `Rows`, then nil.
"""

import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import msgspec
import zstandard
from sqlalchemy import Connection, Table, select

from spamd import __version__
from spamd.errors import SpamdError
from spamd.store import records, verdicts  # noqa: F401 (they add their tables)
from spamd.store.database import SCHEMA, Database
from spamd.store.schema import metadata

TABLES = metadata.sorted_tables

_FORMAT_NAME = b"spamd-3lm backup "
_FORMAT_LINE = _FORMAT_NAME + b"1\n"
_LARGEST_VALUE = 1 << 28


class Header(msgspec.Struct):
    schema: str
    written_by: str


class Rows(msgspec.Struct):
    table: str
    columns: list[str]
    rows: list[tuple[Any, ...]]


def write(database: Database, path: Path, progress: Callable[[int], object]) -> None:
    """The state as of one moment, while others go on using it. `path` is replaced only by a whole backup."""
    with tempfile.TemporaryDirectory(prefix=".spamd-", dir=path.parent) as folder:
        draft = Path(folder, "backup")
        draft.touch(0o600)
        with draft.open("wb") as file:
            file.write(_FORMAT_LINE)
            zstd = zstandard.ZstdCompressor(write_checksum=True).compressobj()
            for value in _values(database):
                packed = msgspec.msgpack.encode(value)
                progress(file.write(zstd.compress(len(packed).to_bytes(4) + packed)))
            file.write(zstd.flush())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


def may_replace(path: Path) -> bool:
    """Whether there is nothing at `path` but an earlier backup, or an empty file as from mktemp."""
    if not path.is_file():
        return not path.exists()
    with path.open("rb") as file:
        return file.read(len(_FORMAT_NAME)) in (b"", _FORMAT_NAME)


def read(path: Path) -> Iterator[Header | Rows]:
    """The header, and then the rows. Only at the end is it known that they are sound."""
    with path.open("rb") as file:
        line = file.readline(len(_FORMAT_LINE) + 8)
        if not line.startswith(_FORMAT_NAME):
            raise SpamdError(f"{path} is not a backup made by `spamd backup`")
        if line != _FORMAT_LINE:
            raise SpamdError(f"{path} is from a newer spamd; upgrade this one")
        try:
            stream = _Frame(file)
            yield stream.value(Header)
            while rows := stream.value(Rows | None):
                yield rows
            stream.finish()
        except (zstandard.ZstdError, msgspec.DecodeError, EOFError) as error:
            raise SpamdError(f"{path} is damaged: {error}") from error


def batches(connection: Connection, table: Table) -> Iterator[Rows]:
    at_once = 2 if table.name == "snapshots" else 200
    for rows in connection.execute(select(table).execution_options(yield_per=at_once)).partitions():
        yield Rows(
            str(table.name), [str(column.name) for column in table.columns], [tuple(row) for row in rows]
        )


def _values(database: Database) -> Iterator[Header | Rows | None]:
    yield Header(SCHEMA, __version__)
    with database.guarded("read"), database.engine.connect() as connection:
        connection.exec_driver_sql(database.driver.consistent)
        for table in TABLES:
            yield from batches(connection, table)
    yield None


class _Frame:
    """zstandard's own reader takes a frame that is cut short for a whole one."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._zstd = zstandard.ZstdDecompressor().decompressobj()
        self._buffer = bytearray()

    def value(self, kind: Any) -> Any:
        size = int.from_bytes(self._take(4))
        if size > _LARGEST_VALUE:
            raise EOFError("a length is wrong")
        return msgspec.msgpack.decode(self._take(size), type=kind)

    def finish(self) -> None:
        while not self._zstd.eof:
            self._fill()

    def _take(self, size: int) -> bytes:
        while len(self._buffer) < size:
            self._fill()
        taken = bytes(self._buffer[:size])
        del self._buffer[:size]
        return taken

    def _fill(self) -> None:
        if self._zstd.eof or not (compressed := self._file.read(1 << 14)):
            raise EOFError("it ends too soon")
        self._buffer += self._zstd.decompress(compressed)
