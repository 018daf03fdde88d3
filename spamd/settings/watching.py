"""The `[watching]` table."""

from spamd.settings.table import Table


class Watching(Table, frozen=True):
    """How the mailboxes are watched."""
