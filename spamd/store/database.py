"""The database. Every failure of it is a `StoreError`, and any call may succeed again later.

Writes go through SQLAlchemy. Reads are plain SQL through the driver, because importing SQLAlchemy takes
longer than all the rest of `spamd filter` or `spamd status`.
"""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from spamd.errors import SpamdError
from spamd.settings.root import Settings
from spamd.store.drivers import Sqlite, driver_for
from spamd.store.outage import DamagedError, NewerError, Outage
from spamd.store.outage import StoreError as StoreError

if TYPE_CHECKING:
    from sqlalchemy import Connection, Engine, Executable

MIGRATIONS = Path(__file__).with_name("migrations")
SCHEMA = max(name[:4] for name in os.listdir(MIGRATIONS / "versions") if name[:4].isdigit())
"""The schema's version: the number of the last migration."""

_MOST_IDLE = 2
_MOST_VALUES = 500

T = TypeVar("T")


def in_batches(values: Sequence[T]) -> Iterator[Sequence[T]]:
    """As many at a time as one statement should name."""
    return (values[start : start + _MOST_VALUES] for start in range(0, len(values), _MOST_VALUES))


class Database:
    def __init__(self, settings: Settings) -> None:
        """Nothing is opened until it is needed, and nothing is created until it is written to."""
        self.driver = driver_for(settings)
        self.outage = Outage(self.driver.name, self.driver.advice)
        self._lock = threading.RLock()
        self._readers: list[Any] = []
        """Idle connections. With one for all, a slow query would hold up the follower."""
        self._place: int | None = None
        """Of the state that was found to have our schema; None while none is open."""
        self._existed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def trouble(self) -> str | None:
        """Why the state cannot be used, if the last read or the last write failed."""
        return self.outage.trouble

    @property
    def exists(self) -> bool:
        return self.open(create=False)

    @property
    def engine(self) -> "Engine":
        self.open(create=True)
        return self.bare_engine

    def require(self) -> None:
        """For commands that would seem to have worked, if wrong settings led them to no state."""
        if not self.exists:
            raise SpamdError(f"there is no state in {self.driver.name}; check --config and --state")

    def open(self, create: bool) -> bool:
        """Connect, and bring the schema up to date. Returns whether there is a state."""
        with self._lock, self.guarded("read"):
            place = self.driver.place()
            if place is not None and place == self._place:
                return True
            self.close()
            version = self._connect() if place is not None else None
            if version is None and self._existed:
                raise DamagedError(self.driver.name, "it has vanished or been emptied")
            if version is None and not create:
                return False
            if version != SCHEMA:
                self._migrate(version)
            self._existed = True
            return True

    def select(self, query: "Executable", **values: object) -> Sequence[Any]:
        """The rows of a query, given the values of its named parameters. With no state there are none."""
        if not self.exists:
            return []
        with self.guarded("read"), self.bare_engine.connect() as connection:
            rows = connection.execute(query, values).all()
        self.outage.mended("read")
        return rows

    def rows(self, sql: str, *values: object) -> list[Any]:
        """The rows of a query in which `?` stands for each value. There are none before there is a state."""
        with self._lock:
            if not self.exists:
                return []
            readers = self._readers
            reader = readers.pop() if readers else None
        with self.guarded("read"):
            reader = reader or self.driver.connect(autocommit=True)
            try:
                rows: list[Any] = reader.execute(sql.replace("?", self.driver.placeholder), values).fetchall()
            finally:
                with self._lock:
                    if readers is self._readers and len(readers) < _MOST_IDLE:
                        readers.append(reader)
                    else:
                        reader.close()
        self.outage.mended("read")
        return rows

    def rows_among(self, sql: str, among: Sequence[object], *values: object) -> list[Any]:
        """The same, where `{}` stands for a list of any length that comes after the other values."""
        return [
            row
            for some in in_batches(among)
            for row in self.rows(sql.format(", ".join("?" * len(some))), *values, *some)
        ]

    @contextmanager
    def transaction(self) -> Iterator["Connection"]:
        """What is done within is durable at the end, or is not done at all."""
        engine = self.engine
        with self.guarded("write"), engine.begin() as connection:
            yield connection
            # SQLite begins a transaction only to write, and a mere read proves nothing mended.
            wrote = getattr(connection.connection.driver_connection, "in_transaction", True)
        if wrote:
            self.outage.mended("write")

    @contextmanager
    def guarded(self, doing: str) -> Iterator[None]:
        """Turn the driver's errors into ours, and start afresh with new connections."""
        try:
            yield
        except Exception as error:
            cause = getattr(error, "orig", error)
            if not isinstance(cause, (self.driver.api.Error, OSError, StoreError)):
                raise
            failure = self.outage.failed(doing, cause)
            self.close()
            raise failure from None

    def shrink(self) -> None:
        """Leave no copy of what was deleted in SQLite's log."""
        if isinstance(self.driver, Sqlite):
            self.rows("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        with self._lock:
            for reader in self._readers:
                reader.close()
            self._readers, self._place = [], None
            if "bare_engine" in vars(self):
                self.bare_engine.dispose()

    @cached_property
    def bare_engine(self) -> "Engine":
        """The engine, whatever the schema's version."""
        from sqlalchemy import QueuePool, create_engine

        return create_engine(
            f"{self.driver.dialect}://",
            creator=lambda: self.driver.connect(),
            poolclass=QueuePool,
            pool_size=2,
            max_overflow=-1,
            hide_parameters=True,
        )

    def _connect(self) -> str | None:
        """The schema's version. The connection is kept only if that is ours."""
        place, reader = self.driver.place(), self.driver.connect(autocommit=True)
        version: str | None = None
        try:
            if ("alembic_version",) in reader.execute(self.driver.tables).fetchall():
                version = reader.execute("SELECT max(version_num) FROM alembic_version").fetchone()[0]
        finally:
            if version == SCHEMA:
                self._readers, self._place = [reader], place
            else:
                reader.close()
        return version

    def _migrate(self, version: str | None) -> None:
        from spamd.store.upgrade import create_or_upgrade

        if version and version > SCHEMA:
            raise NewerError(self.driver.name)
        self.driver.create()
        create_or_upgrade(self.bare_engine, self.driver)
        self._connect()
