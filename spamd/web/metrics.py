"""Prometheus metrics. They are read from the database, so they cover every worker and outlast restarts.

They need no token, so no label may name a user, a sender or a path.
"""

import time
from collections.abc import Iterator

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector

from spamd import __version__
from spamd.store import reports, tallies
from spamd.store.database import Database, StoreError

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_LABELS = ("ham", "spam")


class Metrics(Collector):
    def __init__(self, database: Database) -> None:
        self._database = database

    def text(self) -> bytes:
        """This waits for the database."""
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        try:
            yield from self._stored()
            up = self._database.trouble is None
        except StoreError:
            up = False
        yield GaugeMetricFamily("spamd_database_up", "Whether the state can be read and written.", up)
        yield InfoMetricFamily("spamd_build", "The version of spamd.", {"version": __version__})

    def _stored(self) -> Iterator[Metric]:
        totals = tallies.gross(self._database)
        verdicts = CounterMetricFamily("spamd_verdicts", "Messages judged.", labels=["verdict"])
        lessons = CounterMetricFamily("spamd_lessons", "Lessons committed.", labels=["kind", "label"])
        for label in _LABELS:
            verdicts.add_metric([label], totals[f"verdict.{label}"])
            for kind in tallies.TEACHING:
                lessons.add_metric([kind, label], totals[f"{kind}.{label}"])
        yield verdicts
        yield lessons
        watchers = reports.watching(self._database, time.time())
        mailboxes = sum(report.mailboxes for report in watchers)
        problems = sum(bool(report.problem) for report in watchers)
        yield GaugeMetricFamily("spamd_watched_mailboxes", "Mailboxes being watched.", mailboxes)
        yield GaugeMetricFamily("spamd_watcher_problems", "Watchers that report a problem.", problems)
