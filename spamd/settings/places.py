"""Where the settings and the state are when nothing says otherwise. It imports next to nothing."""

import os

SYSTEM_FILE = "/etc/spamd-3lm/config.toml"

_SOCKET = "filter.sock"
_LONGEST_SOCKET_PATH = 100


def own_file() -> str:
    return os.path.expanduser(os.environ.get("XDG_CONFIG_HOME") or "~/.config") + "/spamd-3lm/config.toml"


def usual_file() -> str | None:
    return next((path for path in (own_file(), SYSTEM_FILE) if os.path.exists(path)), None)


def state_folder(state: str) -> str:
    """The folder that the setting `state` stands for."""
    return os.path.expanduser(state or (os.environ.get("XDG_STATE_HOME") or "~/.local/state") + "/spamd-3lm")


def filter_socket(folder: str, descriptor: int) -> str:
    """Where a daemon takes mail from `spamd filter`. A long path goes by the open folder's descriptor."""
    path = os.path.abspath(f"{folder}/{_SOCKET}")
    return path if len(os.fsencode(path)) <= _LONGEST_SOCKET_PATH else f"/proc/self/fd/{descriptor}/{_SOCKET}"
