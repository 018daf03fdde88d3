"""What all the tables together hold under one user's name, or on one message."""

from sqlalchemy import Connection, Table, select

from spamd.store import digests, health, lists, records, reports, trial, verdicts  # noqa: F401 (tables)
from spamd.store.database import Database
from spamd.store.journal import lessons, subjects
from spamd.store.schema import metadata
from spamd.store.undos import undone

TABLES = metadata.sorted_tables
"""Every module that has a table must be imported above."""
_BY_USER = [table for table in TABLES if "user" in table.c]


def has_user(database: Database, user: str) -> bool:
    return any(database.select(select(it.c.user).where(it.c.user == user).limit(1)) for it in _BY_USER)


def erase_user(connection: Connection, user: str) -> None:
    _erase_lessons(connection, user=user)
    verdicts.forget_user(connection, user)
    records.forget_user(connection, user)
    for table in _BY_USER:
        connection.execute(table.delete().where(table.c.user == user))


def erase_message(connection: Connection, identity: bytes, user: str | None) -> None:
    """For one user or for all. The lessons' keys stay, so that a rescan cannot give them again."""
    wanted = {"identity": identity} if user is None else {"identity": identity, "user": user}
    _erase_lessons(connection, **wanted)
    verdicts.erase(connection, *(verdicts.verdicts.c[name] == value for name, value in wanted.items()))
    records.forget_message(connection, identity, user)
    connection.execute(trial.trials.delete().filter_by(**wanted))


def rename_user(connection: Connection, old: str, new: str) -> None:
    records.rename_mailbox(connection, old, new)
    lists.rename_user(connection, old, new)
    verdicts.rename_user(connection, old, new)
    for table in _BY_USER:
        _rename(connection, table, old, new)


def _erase_lessons(connection: Connection, **wanted: object) -> None:
    for table in (subjects, undone):
        connection.execute(table.delete().where(table.c.seq.in_(select(lessons.c.seq).filter_by(**wanted))))
    connection.execute(lessons.update().filter_by(**wanted).values(body=None, terms=None))


def _rename(connection: Connection, table: Table, old: str, new: str) -> None:
    """Where both names have a row with the same key, the new name's stands."""
    if table.c.user.primary_key:
        twin = table.alias()
        same = (twin.c[it.name] == (new if it is table.c.user else it) for it in table.primary_key)
        connection.execute(table.delete().where(table.c.user == old, twin.select().where(*same).exists()))
    connection.execute(table.update().where(table.c.user == old).values(user=new))
