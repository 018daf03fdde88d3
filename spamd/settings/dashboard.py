"""The `[dashboard]` table."""

from spamd.settings.table import Table


class Dashboard(Table, frozen=True):
    """The web page and the JSON API."""
