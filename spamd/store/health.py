"""What is wrong just now, in every process on every host. `status`, `doctor` and the page all ask here."""

import os
import socket
from collections.abc import Iterator

import sqlalchemy as sa

from spamd import __version__, troubles
from spamd.mail.printable import printable
from spamd.store.database import Database, StoreError
from spamd.store.presence import running
from spamd.store.reports import watching
from spamd.store.schema import metadata

REPORT_SECONDS = 15
"""Each process of a daemon renews its row this often."""
_STALE_SECONDS = 4 * REPORT_SECONDS

# `troubles` are those of `spamd.troubles`, a line each.
processes = sa.Table(
    "processes",
    metadata,
    sa.Column("host", sa.Text, primary_key=True),
    sa.Column("pid", sa.Integer, primary_key=True),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("troubles", sa.Text, nullable=False),
)


def report(database: Database, now: float, lines: list[str] | None) -> None:
    """Store this process's troubles. None says that it ends."""
    own = {"host": socket.gethostname(), "pid": os.getpid()}
    with database.transaction() as connection:
        connection.execute(processes.delete().filter_by(**own))
        connection.execute(processes.delete().where(processes.c.time < now - _STALE_SECONDS))
        if lines is not None:
            connection.execute(processes.insert(), own | {"time": now, "troubles": "\n".join(lines)})


def own_troubles() -> list[str]:
    return [printable(line, 500) for line in troubles.current().values()]


def problems(database: Database, now: float) -> list[str]:
    """A sentence for each; none if all is well. This waits for the database, whose failure is one."""
    found = own_troubles()
    try:
        found += _stored(database, now)
    except StoreError as error:
        found.append(str(error))
    return list(dict.fromkeys(filter(None, [database.trouble, database.read_only, *found])))


def _stored(database: Database, now: float) -> Iterator[str]:
    rows = database.select(processes.select().where(processes.c.time > now - _STALE_SECONDS))
    here = socket.gethostname()
    for host, pid, _, lines in rows:
        if host != here:
            yield from (f"on {host}: {line}" for line in lines.splitlines())
        elif pid != os.getpid() and _lives(pid):
            yield from lines.splitlines()
    yield from (it.describe() for it in watching(database, now) if it.problem)
    for daemon in () if database.trouble or database.read_only else running(database.folder):
        if daemon.version != __version__:
            yield f"the daemon is of version {daemon.version}, and this is {__version__}; restart it"
        elif now - daemon.started > _STALE_SECONDS and all(row.pid != daemon.pid for row in rows):
            yield f"the daemon (pid {daemon.pid}) is frozen, or cannot write to the state; see its log"


def _lives(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
