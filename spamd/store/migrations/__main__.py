"""Migrates the SQLite state in a folder to a version, for a daemon: see `Database.long_lived`."""

import sys

from spamd.settings.root import Settings
from spamd.store.database import Database

folder, version = sys.argv[1:]
with Database(Settings(state=folder)) as database:
    database.migrate(version)
