"""Backup and restore. The file holds every table, in a form that belongs to no database.

After one line of text that names the format comes a zstd frame with a checksum. It holds msgpack values,
each after its length in four bytes: a `Header`, then `Rows`, then nil.
"""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import msgspec
import zstandard
from sqlalchemy import Connection, MetaData, Table, select, text
from sqlalchemy.exc import IntegrityError

from spamd import __version__
from spamd.errors import SpamdError
from spamd.settings.root import Settings
from spamd.store.database import SCHEMA, DamagedError, Database
from spamd.store.drivers import Sqlite
from spamd.store.journal import locked, read_site, site
from spamd.store.users import TABLES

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


@contextmanager
def unpacked(path: Path) -> Iterator[Database]:
    """A backup as a temporary state of the current schema, checked and migrated."""
    values = _read(path)
    header = next(values)
    assert isinstance(header, Header)
    if header.schema > SCHEMA:
        raise SpamdError(f"{path} is from a newer spamd; upgrade this one")
    # The checksum is at the end, and what is damaged must not get as far as the migrations.
    for _ in values:
        pass
    with tempfile.TemporaryDirectory() as folder, Database(Settings(state=folder)) as staging:
        with staging.guarded("write"), staging.driver.creating():
            staging.migrate(header.schema)
            with staging.driver.engine.begin() as connection:
                _fill(connection, path)
        yield staging


def restore(database: Database, source: Database) -> Path | None:
    """Replace all the state at once. Returns where an SQLite file that was damaged is kept."""
    with locked(source) as journal:
        journal.revise()  # Daemons then load the model again.
    if isinstance(database.driver, Sqlite) and isinstance(source.driver, Sqlite) and not _is_sound(database):
        database.close()
        return database.driver.replace_with(source.driver)
    _overwrite(database, source)
    return None


def _is_sound(database: Database) -> bool:
    with suppress(DamagedError):
        return bool(read_site(database)) and database.select(text("PRAGMA quick_check(1)")) == [("ok",)]
    return False


def _overwrite(database: Database, source: Database) -> None:
    others = [table for table in TABLES if table is not site]
    with source.engine.connect() as reading, database.transaction() as writing:
        # The site's row is the journal's lock, so it is changed in place and first.
        row = reading.execute(select(site)).one()._asdict()
        if not writing.execute(site.update(), row).rowcount:
            writing.execute(site.insert(), row)
        if not isinstance(database.driver, Sqlite):
            writing.exec_driver_sql(f"LOCK {', '.join(table.name for table in others)} IN EXCLUSIVE MODE")
        for table in others:
            writing.execute(table.delete())
            for rows in batches(reading, table):
                _insert(writing, table, rows)
    database.shrink()


def _fill(connection: Connection, path: Path) -> None:
    tables = MetaData()
    tables.reflect(connection)
    connection.execute(tables.tables["site"].delete())
    for rows in _read(path):
        if isinstance(rows, Rows):
            try:
                _insert(connection, tables.tables[rows.table], rows)
            except (KeyError, ValueError, IntegrityError) as error:
                raise SpamdError(f"{path} is damaged: its table {rows.table!r} does not fit") from error
    if not connection.execute(select(tables.tables["site"])).all():
        raise SpamdError(f"{path} is damaged: it names no site")


def _insert(connection: Connection, table: Table, rows: Rows) -> None:
    connection.execute(table.insert(), [dict(zip(rows.columns, row, strict=True)) for row in rows.rows])


def _read(path: Path) -> Iterator[Header | Rows]:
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
