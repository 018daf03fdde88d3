"""The `[folders]` table."""

from spamd.settings.table import Table


class Folders(Table, frozen=True):
    """Which folder names have which role."""
