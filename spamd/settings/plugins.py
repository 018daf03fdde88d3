"""Finding the plugins that `[plugins.NAME]` tables name. Only a site that names one pays for the search."""

from typing import TYPE_CHECKING

from spamd.errors import SpamdError
from spamd.settings.loading import nearest
from spamd.settings.table import Table

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


def load_plugins(names: list[str]) -> dict[str, object]:
    """What is registered under each name."""
    installed, loaded = _installed() if names else {}, {}
    for name in names:
        if name not in installed:
            raise SpamdError(f'no plugin named "{name}" is installed{nearest(name, installed)}')
        try:
            loaded[name] = installed[name].load()
        except Exception as error:
            raise SpamdError(f'plugin "{name}" cannot be loaded: {error!r}') from error
    return loaded


def bundled_tables() -> dict[str, type[Table]]:
    """The table of each plugin that comes with spamd, by name."""
    entries = sorted(_installed().items())
    return {name: entry.load().table for name, entry in entries if entry.module.startswith("spamd_plugins.")}


def _installed() -> dict[str, "EntryPoint"]:
    from importlib.metadata import entry_points  # Slow to import.

    return {entry.name: entry for entry in entry_points(group="spamd.plugins")}
