"""Erasing what the tables hold about a user or a message."""

from sqlalchemy import Connection, delete, update

from spamd.store import records
from spamd.store.schema import lessons, verdicts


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
