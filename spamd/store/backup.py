"""Backup and restore. The file holds every table, in a form that belongs to no database.

After one line of text that names the format comes a zstd frame with a checksum. It holds msgpack values,
each after its length in four bytes: a `Header`, then `Rows`, then nil.
"""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import msgspec
from sqlalchemy import Connection, MetaData, Table, select, text
from sqlalchemy.exc import NoResultFound

from spamd import __version__
from spamd.errors import SpamdError
from spamd.settings.root import Settings
from spamd.store.database import SCHEMA, DamagedError, Database
from spamd.store.drivers import Sqlite
from spamd.store.journal import locked, read_site, site
from spamd.store.users import TABLES

_FORMAT_NAME = b"spamd-3lm backup "
_FORMAT_LINE = _FORMAT_NAME + b"1\n"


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
            packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.checksum_flag: 1})
            for value in _values(database):
                packed = msgspec.msgpack.encode(value)
                progress(file.write(packer.compress(len(packed).to_bytes(4) + packed)))
            file.write(packer.flush())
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
    with tempfile.TemporaryDirectory() as folder, Database(Settings(state=folder)) as staging:
        try:
            with tempfile.TemporaryFile() as plain:
                _decompress(path, plain)
                if (schema := _value(plain, Header).schema) > SCHEMA:
                    raise SpamdError(f"{path} is from a newer spamd; upgrade this one")
                with staging.guarded("write"), staging.driver.creating():
                    staging.migrate(schema)
                    with staging.driver.engine.begin() as connection:
                        _fill(connection, plain)
        except (zstd.ZstdError, EOFError, msgspec.DecodeError, ValueError, KeyError, NoResultFound) as error:
            raise SpamdError(f"{path} is damaged: {error}") from error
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


def _decompress(path: Path, plain: IO[bytes]) -> None:
    """All at once, since the checksum is at the end."""
    with path.open("rb") as file:
        line = file.readline(len(_FORMAT_LINE) + 8)
        if not line.startswith(_FORMAT_NAME):
            raise SpamdError(f"{path} is not a backup made by `spamd backup`")
        if line != _FORMAT_LINE:
            raise SpamdError(f"{path} is from a newer spamd; upgrade this one")
        with zstd.open(file) as frame:
            shutil.copyfileobj(frame, plain)
    plain.seek(0)


def _value(plain: IO[bytes], kind: Any) -> Any:
    return msgspec.msgpack.decode(plain.read(int.from_bytes(plain.read(4))), type=kind)


def _fill(connection: Connection, plain: IO[bytes]) -> None:
    tables = MetaData()
    tables.reflect(connection)
    connection.execute(tables.tables["site"].delete())
    while rows := _value(plain, Rows | None):
        _insert(connection, tables.tables[rows.table], rows)
    connection.execute(tables.tables["site"].select()).one()


def _insert(connection: Connection, table: Table, rows: Rows) -> None:
    connection.execute(table.insert(), [dict(zip(rows.columns, row, strict=True)) for row in rows.rows])


def batches(connection: Connection, table: Table) -> Iterator[Rows]:
    at_once = 2 if table.name == "snapshots" else 200
    for rows in connection.execute(select(table).execution_options(yield_per=at_once)).partitions():
        yield Rows(str(table.name), list(map(str, table.c.keys())), list(map(tuple, rows)))


def _values(database: Database) -> Iterator[Header | Rows | None]:
    yield Header(SCHEMA, __version__)
    with database.guarded("read"), database.engine.connect() as connection:
        connection.exec_driver_sql(database.driver.consistent)
        for table in TABLES:
            yield from batches(connection, table)
    yield None
