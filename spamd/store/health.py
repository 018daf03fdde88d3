"""What is wrong just now, in every process on every host. `status`, `doctor` and the page all ask here."""

import os
import socket
from collections.abc import Iterator

import msgspec
import sqlalchemy as sa

from spamd import __version__
from spamd.mail.printable import printable
from spamd.store.database import Database, StoreError
from spamd.store.presence import running
from spamd.store.reports import watching
from spamd.store.schema import metadata
from spamd.troubles import current

REPORT_SECONDS = 15
"""Each process of a daemon renews its row this often."""
_STALE_SECONDS = 4 * REPORT_SECONDS

# `troubles` are those of `spamd.troubles`.
processes = sa.Table(
    "processes",
    metadata,
    sa.Column("host", sa.Text, primary_key=True),
    sa.Column("pid", sa.Integer, primary_key=True),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("troubles", sa.LargeBinary, nullable=False),
)


def report(database: Database, now: float, own_troubles: dict[str, str] | None) -> None:
    """Store this process's troubles. None says that it ends."""
    own = {"host": socket.gethostname(), "pid": os.getpid()}
    with database.transaction() as connection:
        connection.execute(processes.delete().filter_by(**own))
        connection.execute(processes.delete().where(processes.c.time < now - _STALE_SECONDS))
        if own_troubles is not None:
            connection.execute(
                processes.insert(), own | {"time": now, "troubles": msgspec.msgpack.encode(own_troubles)}
            )


def own_troubles() -> dict[str, str]:
    return {printable(topic, 200): printable(text, 500) for topic, text in current().items()}


def problems(database: Database, now: float) -> list[str]:
    """The sentences of `troubles`."""
    return [text for _, text in troubles(database, now)]


def troubles(database: Database, now: float) -> list[tuple[str, str]]:
    """A topic and a sentence for each. This waits for the database, and its failure is one of them."""
    found = list(own_troubles().items())
    try:
        found += _stored(database, now)
    except StoreError as error:
        found.append(("state", str(error)))
    found[:0] = [("state", text) for text in (database.trouble, database.read_only) if text]
    return list(dict.fromkeys(found))


def _stored(database: Database, now: float) -> Iterator[tuple[str, str]]:
    rows = database.select(processes.select().where(processes.c.time > now - _STALE_SECONDS))
    here = socket.gethostname()
    for host, pid, _, packed in rows:
        if host != here or (pid != os.getpid() and _lives(pid)):
            where = f"on {host}: " * (host != here)
            yield from ((topic, where + text) for topic, text in msgspec.msgpack.decode(packed).items())
    yield from (("watcher", it.describe()) for it in watching(database, now) if it.problem)
    for daemon in () if database.trouble or database.read_only else running(database.folder):
        if daemon.version != __version__:
            yield (
                "daemon",
                f"the daemon is of version {daemon.version}, and this is {__version__}; restart it",
            )
        elif now - daemon.started > _STALE_SECONDS and all(row.pid != daemon.pid for row in rows):
            yield (
                "daemon",
                f"the daemon (pid {daemon.pid}) is frozen, or cannot write to the state; see its log",
            )


def _lives(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
