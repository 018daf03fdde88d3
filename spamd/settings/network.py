"""The `[network]` table."""

from spamd.settings.table import Table


class Network(Table, frozen=True):
    """Who may connect, TLS, and the limits on connections."""
