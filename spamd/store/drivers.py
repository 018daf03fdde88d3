"""How SQLite and PostgreSQL are reached, and what must be said differently to each."""

import os
import pwd
import re
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Engine, QueuePool, create_engine, func, select

from spamd.errors import SpamdError
from spamd.store.schema import ROWS_A_STATEMENT

WAIT_SECONDS = 10
"""The longest wait for a lock or a connection."""
_PAGE_BYTES = 4096
# Each connection has a cache of its own, which any other's write makes useless. So it is small.
# Changed pages may outgrow it for a while, or a transaction would write many of them several times.
_CACHE = ["cache_size = 192", "cache_spill = 1024"]
_PRAGMAS = ["synchronous = FULL", "secure_delete = ON", "journal_size_limit = 4194304", *_CACHE]


class Sqlite:
    exclusive = "BEGIN IMMEDIATE"
    consistent = "BEGIN"
    size = select(func.pragma_page_count().table_valued("page_count").c.page_count * _PAGE_BYTES)
    api: Any = sqlite3

    def __init__(self, folder: Path) -> None:
        if sqlite3.sqlite_version_info < (3, 35):  # It brought RETURNING and floor().
            raise SpamdError(f"this Python has SQLite {sqlite3.sqlite_version}; spamd needs 3.35 or later")
        self.path = folder.absolute() / "state.db"
        self.name = str(self.path)
        self.engine = _engine("sqlite", self._connect)
        # The driver lets go of the interpreter for each statement, and while mail flows it waits long to get
        # it back. So an INSERT of many rows is made one statement.
        self.engine.dialect.use_insertmanyvalues_wo_returning = True
        self._log, self._index, self._mark = (Path(f"{self.path}-{it}") for it in ("wal", "shm", "exists"))
        self._stand_in: Path | None = None
        """A draft or a copy, to which connections go in place of the file."""
        self._cleanup = ExitStack()

    @property
    def in_use(self) -> Path:
        return self._stand_in or self.path

    def place(self, closely: bool) -> object:
        """Changes when the file is replaced, or `closely` when it is written to. None if it holds nothing."""
        with suppress(FileNotFoundError):
            if (found := self.path.stat()).st_size:  # Beside an empty file, SQLite would delete the log.
                return (found.st_ctime_ns, _changed(self._log), self.refusal()) if closely else found.st_ino
        return None

    def refusal(self) -> str:
        """Why nothing can be written, if that is so."""
        for path in (self.path.parent, self.path):
            if path.exists() and not os.access(path, os.W_OK, effective_ids=True):
                return f"{path} is read-only{self.advice()}"
        return ""

    def advice(self) -> str:
        """An ending for an error, if the state is another user's. SQLite only says that it cannot open it."""
        for path in (self.path, self.path.parent):
            with suppress(OSError, KeyError):
                if os.geteuid() not in (0, owner := path.stat().st_uid):
                    return f"; {path} belongs to {pwd.getpwuid(owner).pw_name}: run as that user, or chown it"
        return ""

    def left_traces(self) -> bool:
        return any(path.exists() for path in (self.path, self._log, self._mark))

    def leave_trace(self) -> None:
        """So that a file that is lost is not taken for a first start."""
        if not self._mark.exists():
            with suppress(OSError):
                self._mark.touch(0o600)

    @contextmanager
    def creating(self) -> Iterator[None]:
        """The tables are made within. The file appears only when it is whole, so an empty one is damaged."""
        with self._draft() as draft:
            self._stand_in = draft
            try:
                yield
            finally:
                self.close()
            with suppress(FileExistsError):  # Another process was first.
                os.link(draft, self.path)

    def replace_with(self, other: Sqlite) -> Path | None:
        """Put a copy of another state in the place of this one. Returns where the old file is kept."""
        aside = Path(f"{self.path}.damaged-{time.strftime('%Y%m%d-%H%M%S')}")
        with self._draft() as draft:
            other._copy_to(draft)
            self.leave_trace()
            for suffix in ("", "-wal", "-shm"):
                with suppress(FileNotFoundError):
                    os.rename(f"{self.path}{suffix}", f"{aside}{suffix}")
            draft.rename(self.path)
        return aside if aside.exists() else None

    def use_copy(self) -> None:
        """Work on a temporary copy of the state, until `close`."""
        self.close()
        copy = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="spamd-")), "state.db")
        self._copy_to(copy)
        self._stand_in = copy

    def close(self) -> None:
        self.engine.dispose()
        self._stand_in = None
        self._cleanup.close()

    @contextmanager
    def _draft(self) -> Iterator[Path]:
        """SQLite would make the file readable to all. Its log takes this file's mode and owner."""
        self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".spamd-", dir=self.path.parent) as folder:
            draft = Path(folder, self.path.name)
            draft.touch(0o600)
            if os.geteuid() == 0:
                os.chown(draft, self.path.parent.stat().st_uid, self.path.parent.stat().st_gid)
            with closing(sqlite3.connect(draft)) as connection:
                # These stay with the file: expiry gives space back, and readers never wait for writers.
                connection.executescript(
                    f"PRAGMA page_size = {_PAGE_BYTES}; PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL"
                )
            yield draft

    def _copy_to(self, path: Path) -> None:
        with closing(self._connect()) as source, closing(sqlite3.connect(path)) as target:
            source.backup(target)

    def _connect(self) -> sqlite3.Connection:
        options, pragmas = "mode=rw", _PRAGMAS
        # SQLite wants to create the log and its index even to read: see "Read-Only Databases" in wal.html.
        if not self._stand_in and self.refusal():
            if not self._log.exists():
                options = "immutable=1"
            elif self._index.exists():
                options = "mode=ro"
            else:  # The index is then kept in memory, which takes a lock that this VFS only pretends to take.
                options, pragmas = "mode=ro&vfs=unix-none", ["locking_mode = EXCLUSIVE"]
        uri = f"{self.in_use.as_uri()}?{options}"
        connection = sqlite3.connect(
            uri,
            timeout=WAIT_SECONDS,
            uri=True,
            isolation_level="IMMEDIATE",
            check_same_thread=False,
            cached_statements=64,
        )
        for pragma in pragmas:
            connection.execute(f"PRAGMA {pragma}")
        return connection


class Postgresql:
    exclusive = "SELECT pg_advisory_xact_lock(862735725)"
    consistent = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
    size = select(func.pg_database_size(func.current_database()))

    def __init__(self, url: str) -> None:
        self._url, known = re.subn(r"\Apostgres(ql)?(\+psycopg)?://", "postgresql://", url)
        if not known:
            raise SpamdError('setting "database" must begin with postgresql://; leave it unset for SQLite')
        try:
            import psycopg
        except ImportError as error:
            raise SpamdError("PostgreSQL needs its driver: pip install 'psycopg[binary]'") from error
        self.api: Any = psycopg
        try:
            parts = psycopg.conninfo.conninfo_to_dict(self._url)
        except psycopg.Error:
            parts = None  # The driver's own words could quote the password.
        # After a bare @ or / in a password, libpq takes the rest of it for the host, the port or the name.
        if parts is None or any("@" in str(parts.get(key, "")) for key in ("host", "port", "dbname")):
            raise SpamdError(
                'setting "database" is not postgresql://USER:PASSWORD@HOST/NAME; '
                "in a password, write @ as %40, / as %2F and % as %25"
            )
        port = f":{parts['port']}" if "port" in parts else ""
        self.name = f"postgresql://{parts.get('host', '')}{port}/{parts.get('dbname', '')}"
        """The URL less its password."""
        self.engine = _engine("postgresql+psycopg", self._connect)

    def place(self, closely: bool) -> object:
        return 0

    def refusal(self) -> str:
        return ""

    def advice(self) -> str:
        return ""

    def left_traces(self) -> bool:
        return False

    def leave_trace(self) -> None:
        pass

    def creating(self) -> AbstractContextManager[None]:
        """The administrator makes the database."""
        return nullcontext()

    def close(self) -> None:
        self.engine.dispose()

    def _connect(self) -> Any:
        connection = self.api.connect(
            self._url,
            autocommit=True,
            client_encoding="utf8",
            connect_timeout=WAIT_SECONDS,
            tcp_user_timeout=2000 * WAIT_SECONDS,
            keepalives_idle=WAIT_SECONDS,
            keepalives_interval=WAIT_SECONDS,
        )
        connection.execute(f"SET lock_timeout = '{WAIT_SECONDS}s'")
        # A host that dies while it holds the journal's lock must not hold it for good.
        connection.execute("SET idle_in_transaction_session_timeout = '60s'")
        connection.autocommit = False
        return connection


def _changed(path: Path) -> int | None:
    with suppress(FileNotFoundError):
        return path.stat().st_mtime_ns
    return None


def _engine(dialect: str, connect: Callable[[], Any]) -> Engine:
    return create_engine(
        f"{dialect}://",
        creator=connect,
        poolclass=QueuePool,
        pool_size=4,
        max_overflow=-1,
        hide_parameters=True,
        insertmanyvalues_page_size=ROWS_A_STATEMENT,
    )
