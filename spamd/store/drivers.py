"""How SQLite and PostgreSQL are reached. A driver is imported only when it is used."""

import os
import pwd
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from spamd.errors import SpamdError
from spamd.settings.root import Settings

WAIT_SECONDS = 10
"""The longest wait for a lock or a connection."""


class Sqlite:
    dialect = "sqlite"
    placeholder = "?"
    exclusive = "BEGIN IMMEDIATE"
    consistent = "BEGIN"
    tables = "SELECT name FROM sqlite_master"
    size = "SELECT page_count * page_size FROM pragma_page_count(), pragma_page_size()"

    def __init__(self, path: Path) -> None:
        import sqlite3

        if sqlite3.sqlite_version_info < (3, 35):  # It brought RETURNING and floor().
            raise SpamdError(f"this Python has SQLite {sqlite3.sqlite_version}; spamd needs 3.35 or later")
        self.path = path.absolute()
        self.name = str(self.path)
        self.api: Any = sqlite3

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
        if not self.path.exists():
            self.path.touch(0o600)
            if os.geteuid() == 0:
                folder = self.path.parent.stat()
                os.chown(self.path, folder.st_uid, folder.st_gid)

    def connect(self, autocommit: bool = False) -> Any:
        connection = self.api.connect(
            self.path.as_uri() + "?mode=rw",
            uri=True,
            timeout=WAIT_SECONDS,
            isolation_level=None if autocommit else "IMMEDIATE",
            check_same_thread=False,
        )
        for pragma in ("synchronous = FULL", "secure_delete = ON", "journal_size_limit = 4194304"):
            connection.execute(f"PRAGMA {pragma}")
        return connection


class Postgresql:
    dialect = "postgresql+psycopg"
    placeholder = "%s"
    exclusive = "SELECT pg_advisory_xact_lock(862735725)"
    consistent = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
    tables = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
    size = "SELECT pg_database_size(current_database())"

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

    def place(self) -> int | None:
        return 0

    def advice(self) -> str:
        return ""

    def create(self) -> None:
        """The administrator makes the database."""

    def connect(self, autocommit: bool = False) -> Any:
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
        connection.autocommit = autocommit
        return connection


def driver_for(settings: Settings) -> Sqlite | Postgresql:
    return Postgresql(settings.database) if settings.database else Sqlite(settings.state_folder / "state.db")
