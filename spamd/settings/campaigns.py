"""The `[campaigns]` table."""

from spamd.settings.table import Table


class Campaigns(Table, frozen=True):
    """Groups of like messages."""
