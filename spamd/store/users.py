"""What all the tables together hold under one user's name, or on one message."""

from sqlalchemy import Connection, delete, select, update

from spamd.store import health, records  # noqa: F401 (for its table)
from spamd.store.database import Database
from spamd.store.journal import lessons
from spamd.store.schema import metadata
from spamd.store.verdicts import verdicts

TABLES = metadata.sorted_tables
"""Every module that has a table must be imported above."""


def has_user(database: Database, user: str) -> bool:
    """Whether a mailbox, a lesson or a verdict is kept under this name."""
    names = (table.c.user for table in (records.mailboxes, lessons, verdicts))
    return any(database.select(select(name).where(name == user).limit(1)) for name in names)


def erase_user(connection: Connection, user: str) -> None:
    for table in (lessons, verdicts):
        connection.execute(delete(table).where(table.c.user == user))
    records.forget_user(connection, user)


def erase_message(connection: Connection, identity: bytes, user: str | None) -> None:
    """For one user or for all. The lessons' keys stay, so that a rescan cannot give them again."""
    emptying = update(lessons).values(body=None, terms=None)
    for table, statement in ((lessons, emptying), (verdicts, delete(verdicts))):
        whose = [] if user is None else [table.c.user == user]
        connection.execute(statement.where(table.c.identity == identity, *whose))
    records.forget_message(connection, identity, user)
