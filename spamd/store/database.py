"""The database. Every failure of it is a `StoreError`, and any call may succeed again later."""

import logging
import subprocess
import sys
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from sqlalchemy import (
    BindParameter,
    Connection,
    Engine,
    Executable,
    bindparam,
    column,
    inspect,
    select,
    table,
    text,
)

from spamd import __version__
from spamd.errors import SpamdError
from spamd.settings.root import Settings
from spamd.store.drivers import Postgresql, Sqlite
from spamd.store.presence import running
from spamd.store.schema import in_batches

log = logging.getLogger(__name__)

SCHEMA = max(path.name[:4] for path in Path(__file__).parent.glob("migrations/versions/0*.py"))
"""The schema's version: the number of the last migration."""
AMONG: BindParameter[Any] = bindparam("among", expanding=True)
"""Stands for the list in a query for `Database.select_among`."""

_VERSION = table("alembic_version", column("version_num"))
_DAMAGE_SECONDS = 600
"""Damage fails some queries and not others, so it seems to come and go. It is logged only this often."""


class StoreError(SpamdError):
    """The state cannot be read or written just now."""


class DamagedError(StoreError):
    def __init__(self, name: str, reason: str, cure: str = "") -> None:
        super().__init__(
            f"the state in {name} is damaged ({reason}); mend it with `spamd restore FILE`{cure}"
        )


class NewerError(StoreError):
    def __init__(self, name: str) -> None:
        super().__init__(f"the state in {name} is from a newer spamd; upgrade this one")


class Database:
    def __init__(self, settings: Settings) -> None:
        """Nothing is opened until it is needed, and nothing is created until it is written to."""
        self.driver = Postgresql(settings.database) if settings.database else Sqlite(settings.state_folder)
        self.folder = settings.state_folder
        self.outage = Outage(self.driver.name)
        self.long_lived = False
        """If so, a child process migrates SQLite: Alembic's 12 MB would stay in this one for good."""
        self._lock = threading.RLock()
        self._place: object = None
        """Of the state that was found to have our schema; None while none is open."""
        self._existed = False
        self._refusal = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def trouble(self) -> str | None:
        """Why the state cannot be used, if the last read or the last write failed."""
        return next(iter(self.outage.failures.copy().values()), None)

    @property
    def read_only(self) -> str:
        """Why the state was opened only for reading, if it was."""
        return self._refusal and f"cannot write the state in {self.driver.name}: {self._refusal}"

    @property
    def exists(self) -> bool:
        return self.open(create=False)

    @property
    def engine(self) -> Engine:
        self.open(create=True)
        return self.driver.engine

    def require(self) -> None:
        """For commands that would seem to have worked, if wrong settings led them to no state."""
        if not self.exists:
            raise SpamdError(f"there is no state in {self.driver.name}; check --config and --state")

    def open(self, create: bool) -> bool:
        """Connect, and bring the schema up to date. Returns whether there is a state."""
        with self._lock, self.guarded("read"):
            if self._place is not None and self._place == self._locate():
                return True
            self.close()
            existed = self._existed or self.driver.left_traces()
            self._refusal = self.driver.refusal()
            place = self._locate()
            version = self._version() if self.driver.place(closely=False) is not None else None
            if version is None and existed:
                cure = ", or move state.db* away to begin anew" if isinstance(self.driver, Sqlite) else ""
                raise DamagedError(self.driver.name, "it has vanished or been emptied", cure)
            if version is None:
                if create:
                    with self.driver.creating():
                        self.migrate(SCHEMA)
                return create and self.open(create=False)
            if version > SCHEMA:
                raise NewerError(self.driver.name)
            if version < SCHEMA:
                self._upgrade()
                place = self._locate()
            self.driver.leave_trace()
            self._place, self._existed = place, True
            return True

    def migrate(self, version: str) -> None:
        """Create or upgrade the tables: all or nothing, and safe when several processes try at once."""
        if self.long_lived and isinstance(self.driver, Sqlite):
            command = [sys.executable, "-P", "-m", "spamd.store.migrations", str(self.driver.in_use.parent)]
            with suppress(OSError, subprocess.CalledProcessError):  # The attempt below then tells why.
                subprocess.run([*command, version], capture_output=True, check=True)
                return
        from spamd.store.migrations import upgrade  # Most processes never need Alembic.

        with self.driver.engine.begin() as connection:
            connection.exec_driver_sql(self.driver.exclusive)
            upgrade(connection, version)

    def select(self, query: Executable, **values: object) -> Sequence[Any]:
        """The rows of a query, given the values of its named parameters. With no state there are none."""
        if not self.exists:
            return []
        with self.guarded("read"), self.driver.engine.begin() as connection:
            rows = connection.execute(query, values).all()
        self.outage.mended("read")
        return rows

    def select_among(self, query: Executable, among: Collection[object], **values: object) -> list[Any]:
        """The same, for a list of any length as the parameter `among`."""
        return [row for some in in_batches(list(among)) for row in self.select(query, among=some, **values)]

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """What is done within is durable at the end, or is not done at all."""
        engine = self.engine
        if reason := self.read_only:
            self.outage.failed("write", failure := StoreError(reason))
            raise failure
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
            failure = cause if isinstance(cause, StoreError) else self._explained(doing, cause)
            self.outage.failed(doing, failure)
            self.close()
            raise failure from None

    def shrink(self) -> None:
        """Leave no copy of what was deleted in SQLite's log."""
        if isinstance(self.driver, Sqlite):
            self.select(text("PRAGMA wal_checkpoint(TRUNCATE)"))

    def close(self) -> None:
        with self._lock:
            self._place = None
            self.driver.close()

    def _locate(self) -> object:
        """What must stay the same for the open connections to be of use."""
        if not self._refusal:
            return self.driver.place(closely=False)
        # A copy serves as long as the daemon that it spares is up, though that goes on writing.
        return self._other_version() or self.driver.place(closely=True)

    def _other_version(self) -> str:
        return next((it.version for it in running(self.folder) if it.version != __version__), "")

    def _upgrade(self) -> None:
        """A daemon of an earlier version cannot use an upgraded state, so until it ends a copy is read."""
        if isinstance(self.driver, Sqlite):
            if version := self._other_version():
                self._refusal = f"a daemon of version {version} is running on it; restart that first"
            if self._refusal:
                self.driver.use_copy()
        self.migrate(SCHEMA)

    def _version(self) -> str | None:
        with self.driver.engine.connect() as connection:
            has_tables = inspect(connection).has_table(_VERSION.name)
            return connection.scalar(select(_VERSION)) if has_tables else None

    def _explained(self, doing: str, cause: Exception) -> StoreError:
        reason = (getattr(cause, "strerror", None) or str(cause)).strip().partition("\n")[0]
        if getattr(cause, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            return DamagedError(self.driver.name, reason)
        return StoreError(f"cannot {doing} the state in {self.driver.name}: {reason}{self.driver.advice()}")


class Outage:
    """It lasts until each activity that failed has succeeded again: a full disk can still be read."""

    def __init__(self, name: str) -> None:
        self.logs = False
        """A daemon logs an outage's start and end. A command reports the exception instead."""
        self.meanwhile = "mail passes untagged"
        self.failures: dict[str, str] = {}
        self._name = name
        self._logged = False
        self._damage_known_until = 0.0
        self._lock = threading.Lock()

    def failed(self, doing: str, failure: StoreError) -> None:
        damage, now = isinstance(failure, DamagedError), time.monotonic()
        with self._lock:
            self.failures[doing] = str(failure)
            if self.logs and not self._logged and not (damage and now < self._damage_known_until):
                log.error("%s; meanwhile %s", failure, self.meanwhile)
                self._logged, self._damage_known_until = True, now + _DAMAGE_SECONDS * damage

    def mended(self, doing: str) -> None:
        with self._lock:
            if self.failures.pop(doing, None) and self._logged and not self.failures:
                log.info("the state in %s works again", self._name)
                self._logged = False
