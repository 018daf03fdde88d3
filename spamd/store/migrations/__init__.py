"""The schema's migrations."""

import threading

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection

_lock = threading.Lock()
"""Alembic keeps the running migration in globals."""


def upgrade(connection: Connection, version: str) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", __path__[0].replace("%", "%%"))
    with _lock:
        command.upgrade(config, version)
