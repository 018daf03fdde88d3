"""How SQLite and PostgreSQL are reached, and what must be said differently to each."""

import os
import pwd
import re
import sqlite3
import tempfile
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Engine, QueuePool, create_engine, func, select

from spamd.errors import SpamdError

WAIT_SECONDS = 10
"""The longest wait for a lock or a connection."""
_PAGE_BYTES = 4096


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

    def place(self) -> int | None:
        """Changes when the file is replaced, which open connections do not notice. None if there is none."""
        try:
            return self.path.stat().st_ino
        except FileNotFoundError:
            return None

    def advice(self) -> str:
        """An ending for an error, if the state is another user's. SQLite only says that it cannot open it."""
        for path in (self.path, self.path.parent):
            with suppress(OSError, KeyError):
                if os.geteuid() not in (0, owner := path.stat().st_uid):
                    return f"; {path} belongs to {pwd.getpwuid(owner).pw_name}: run as that user, or chown it"
        return ""

    def create(self) -> None:
        """SQLite would make the file readable to all. Its journals take this file's mode and owner."""
        self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
        if self.path.exists():
            return
        with tempfile.NamedTemporaryFile(prefix=".spamd-", dir=self.path.parent) as draft:
            if os.geteuid() == 0:
                folder = self.path.parent.stat()
                os.chown(draft.name, folder.st_uid, folder.st_gid)
            with closing(sqlite3.connect(draft.name)) as connection:
                # These stay with the file: expiry gives space back, and readers never wait for writers.
                connection.executescript(
                    f"PRAGMA page_size = {_PAGE_BYTES}; PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL"
                )
            with suppress(FileExistsError):
                os.link(draft.name, self.path)

    def _connect(self) -> sqlite3.Connection:
        uri = self.path.as_uri() + "?mode=rw"
        connection = sqlite3.connect(
            uri, WAIT_SECONDS, uri=True, isolation_level="IMMEDIATE", check_same_thread=False
        )
        for pragma in ("synchronous = FULL", "secure_delete = ON", "journal_size_limit = 4194304"):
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

    def place(self) -> int | None:
        return 0

    def advice(self) -> str:
        return ""

    def create(self) -> None:
        """The administrator makes the database."""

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


def _engine(dialect: str, connect: Callable[[], Any]) -> Engine:
    return create_engine(
        f"{dialect}://",
        creator=connect,
        poolclass=QueuePool,
        pool_size=4,
        max_overflow=-1,
        hide_parameters=True,
        insertmanyvalues_page_size=32,  # The driver keeps a compiled statement for each number of rows.
    )
