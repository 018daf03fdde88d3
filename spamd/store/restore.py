"""Restoring a backup. The state is touched only once it has been unpacked, checked and migrated."""

import secrets
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy import Connection, MetaData, Table, delete, insert, select, update
from sqlalchemy.exc import IntegrityError

from spamd.errors import SpamdError
from spamd.settings.root import Settings
from spamd.store import backup
from spamd.store.database import SCHEMA, Database
from spamd.store.drivers import Sqlite
from spamd.store.outage import DamagedError
from spamd.store.schema import site
from spamd.store.site import read_site
from spamd.store.upgrade import create_or_upgrade


@contextmanager
def unpacked(path: Path, terms_version: int) -> Iterator[Database]:
    """A backup as a temporary state of the current schema."""
    newer = SpamdError(f"{path} is from a newer spamd; upgrade this one")
    values = backup.read(path)
    header = next(values)
    assert isinstance(header, backup.Header)
    if header.schema > SCHEMA:
        raise newer
    # The checksum is at the end, and what is damaged must not get as far as the migrations.
    for _ in values:
        pass
    with tempfile.TemporaryDirectory() as folder, Database(Settings(state=folder)) as staging:
        staging.driver.create()
        with staging.guarded("write"):
            create_or_upgrade(staging.bare_engine, staging.driver, header.schema)
            with staging.bare_engine.begin() as connection:
                _fill(connection, path)
        found = read_site(staging)
        if not found:
            raise SpamdError(f"{path} is damaged: it names no site")
        if found.terms_version > terms_version:
            raise newer
        yield staging


def set_aside_if_damaged(database: Database) -> Path | None:
    """Rename an SQLite file that cannot be written to, so that a new one can take its place."""
    if not isinstance(database.driver, Sqlite):
        return None
    with suppress(DamagedError):
        if database.rows("PRAGMA quick_check(1)") in ([], [("ok",)]):
            return None
    database.close()
    path = database.driver.path
    aside = path.with_name(f"{path.name}.damaged-{time.strftime('%Y%m%d-%H%M%S')}")
    for suffix in ("-wal", "-shm", ""):
        with suppress(FileNotFoundError):
            Path(f"{path}{suffix}").rename(f"{aside}{suffix}")
    return aside


def overwrite(database: Database, source: Database) -> None:
    """Replace all the state in one transaction. Daemons that follow it load the model again."""
    others = [table for table in backup.TABLES if table is not site]
    with source.engine.connect() as reading, database.transaction() as writing:
        # The site's row is the journal's lock, so it is changed in place and first.
        values = reading.execute(select(site)).one()._asdict()
        writing.execute(update(site).values(values | {"revision": secrets.token_bytes(8)}))
        if not isinstance(database.driver, Sqlite):
            writing.exec_driver_sql(f"LOCK {', '.join(table.name for table in others)} IN EXCLUSIVE MODE")
        for table in others:
            writing.execute(delete(table))
            for rows in backup.batches(reading, table):
                _insert(writing, table, rows)
    database.shrink()


def _fill(connection: Connection, path: Path) -> None:
    tables = MetaData()
    tables.reflect(connection)
    connection.execute(delete(tables.tables["site"]))
    for rows in backup.read(path):
        if isinstance(rows, backup.Rows):
            try:
                _insert(connection, tables.tables[rows.table], rows)
            except (KeyError, ValueError, IntegrityError) as error:
                raise SpamdError(f"{path} is damaged: its table {rows.table!r} does not fit") from error


def _insert(connection: Connection, table: Table, rows: backup.Rows) -> None:
    connection.execute(insert(table), [dict(zip(rows.columns, row, strict=True)) for row in rows.rows])
