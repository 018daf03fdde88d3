"""Running the migrations. This is imported only when the schema is not the current one."""

import time

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection, Engine
from sqlalchemy.exc import OperationalError

from spamd.store.database import MIGRATIONS
from spamd.store.drivers import WAIT_SECONDS, Postgresql, Sqlite


def create_or_upgrade(engine: Engine, driver: Sqlite | Postgresql, version: str = "head") -> None:
    """All or nothing, and safe when several processes try at once."""
    with engine.begin() as connection:
        if isinstance(driver, Sqlite):
            _set_up_file(connection)
        connection.exec_driver_sql(driver.exclusive)
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        command.upgrade(config, version)


def _set_up_file(connection: Connection) -> None:
    """If two processes do this at once, SQLite refuses one of them without waiting for the lock."""
    deadline = time.monotonic() + WAIT_SECONDS
    while True:
        try:
            # These two stay with the file: expiry gives space back, and readers never wait for writers.
            connection.exec_driver_sql("PRAGMA auto_vacuum = FULL")
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            return
        except OperationalError as error:
            if "database is locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
