"""The `[history]` table."""

from spamd.settings.table import Table


class History(Table, frozen=True):
    """What is kept about recent verdicts."""
