"""Finding the plugins that `[plugins.NAME]` tables name. Only others' plugins take a search."""

from importlib import import_module
from typing import TYPE_CHECKING

from spamd.errors import SpamdError
from spamd.settings.loading import nearest
from spamd.settings.tables import Table

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

ALWAYS_ON = ("impersonation", "lists", "rules")
"""These need no table."""
_BUNDLED = sorted((*ALWAYS_ON, "attachments", "authentication", "blocklists", "correspondents", "links"))


def load_plugins(names: list[str]) -> dict[str, object]:
    """What is registered under each name."""
    installed, loaded = {} if set(names) <= set(_BUNDLED) else _installed(), {}
    for name in names:
        if name not in _BUNDLED and name not in installed:
            raise SpamdError(f'no plugin named "{name}" is installed{nearest(name, [*_BUNDLED, *installed])}')
        try:
            loaded[name] = _bundled(name) if name in _BUNDLED else installed[name].load()
        except Exception as error:
            raise SpamdError(f'plugin "{name}" cannot be loaded: {error!r}') from error
    return loaded


def bundled_tables() -> dict[str, type[Table]]:
    """The table of each plugin that comes with spamd, by name."""
    return {name: vars(_bundled(name))["table"] for name in _BUNDLED}


def _bundled(name: str) -> object:
    return getattr(import_module(f"spamd_plugins.{name}"), name.capitalize())


def _installed() -> dict[str, EntryPoint]:
    from importlib.metadata import entry_points  # Slow to import.

    return {entry.name: entry for entry in entry_points(group="spamd.plugins")}
