"""Running the migrations. This is imported only when the schema is not the current one."""

from alembic import command
from alembic.config import Config
from sqlalchemy import Engine

from spamd.store.database import MIGRATIONS
from spamd.store.drivers import Postgresql, Sqlite


def create_or_upgrade(engine: Engine, driver: Sqlite | Postgresql, version: str = "head") -> None:
    """All or nothing, and safe when several processes try at once."""
    with engine.begin() as connection:
        if isinstance(driver, Sqlite):
            # These two stay with the file: expiry gives space back, and readers never wait for writers.
            connection.exec_driver_sql("PRAGMA auto_vacuum = FULL")
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        connection.exec_driver_sql(driver.exclusive)
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        command.upgrade(config, version)
