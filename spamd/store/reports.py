"""What the watcher of each mail store on each host last said of itself."""

import msgspec
from sqlalchemy import Column, LargeBinary, Table, Text, select

from spamd.store.database import Database
from spamd.store.schema import insert_rows, metadata

# `body` is a `WatcherReport`, and `host` names its store too.
watchers = Table(
    "watchers",
    metadata,
    Column("host", Text, primary_key=True),
    Column("body", LargeBinary, nullable=False),
)


class WatcherReport(msgspec.Struct, frozen=True):
    host: str
    template: str
    """The store's name."""
    time: float
    clock: float
    """Seconds of watching since the first start."""
    mailboxes: int = 0
    polled: int = 0
    """How many of the mailboxes give no events."""
    unreadable: int = 0
    """How many cannot be read in full."""
    caught_up: bool = False
    """Whether all that happened before the start has been seen."""
    stopped: bool = False
    problem: str = ""

    def describe(self) -> str:
        if self.problem:
            return f"{self.template} on {self.host}: {self.problem}"
        notes = [f"{self.mailboxes:,} mailbox{'' if self.mailboxes == 1 else 'es'}"]
        notes += [f"{self.polled:,} polled"] * bool(self.polled)
        notes += [f"{self.unreadable:,} unreadable"] * bool(self.unreadable)
        notes += ["catching up"] * (not self.caught_up)
        return f"{self.template} on {self.host}: {', '.join(notes)}"


REPORT_SECONDS = 60.0
"""A watcher reports at least this often."""


def save_report(database: Database, report: WatcherReport) -> None:
    with database.transaction() as connection:
        row = f"{report.host} {report.template}", msgspec.msgpack.encode(report)
        insert_rows(connection, watchers, [row], replace=True)


def reports(database: Database) -> list[WatcherReport]:
    rows = database.select(select(watchers.c.body).order_by(watchers.c.host))
    return [msgspec.msgpack.decode(body, type=WatcherReport) for (body,) in rows]


def watching(database: Database, now: float) -> list[WatcherReport]:
    """The reports of the watchers that seem to be running."""
    return [
        report
        for report in reports(database)
        if not report.stopped and now - report.time < 3 * REPORT_SECONDS
    ]
