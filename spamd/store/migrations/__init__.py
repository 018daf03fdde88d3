"""The schema's migrations."""

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection


def upgrade(connection: Connection, version: str) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", __path__[0].replace("%", "%%"))
    command.upgrade(config, version)
