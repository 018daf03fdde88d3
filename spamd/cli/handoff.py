"""`spamd filter` while a daemon runs: it hands the message over, and so need not load a model.

This runs before anything else is imported, and itself imports only what is built into Python. Whatever is
unusual or goes wrong here is left to the ordinary command. spamd/daemon/handoff.py is the other end.
"""

import _socket
import io
import os
import sys

from spamd import __version__
from spamd.settings.places import filter_socket, state_folder, usual_file

_SECONDS = 60.0


def hand_off(arguments: list[str]) -> bool:
    """Whether a daemon has done the command's work. If not, standard input still has the whole message."""
    words = [word for it in arguments for word in (it.split("=", 1) if it.startswith("--") else [it])]
    options = dict(zip(words[::2], words[1::2], strict=False))
    if len(words) % 2 or not options.keys() <= {"--user", "--config", "--state"} or "" in options.values():
        return False
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        config = _contents(options.get("--config") or usual_file())
        state = options.get("--state") or _state_in(config)
        connection.settimeout(_SECONDS)
        folder = os.open(path := state_folder(state), os.O_RDONLY | os.O_DIRECTORY)
        connection.connect(filter_socket(path, folder))
    except OSError:
        return False
    raw = sys.stdin.buffer.read()
    request = [__version__, options.get("--user", ""), options.get("--state", ""), state]
    if (tagged := _exchange(connection, b"\0".join([*map(os.fsencode, request), config]), raw)) is None:
        sys.stdin = io.TextIOWrapper(io.BytesIO(raw))
        return False
    sys.stdout.buffer.write(tagged)
    sys.stdout.buffer.flush()
    return True


def _contents(path: str | None) -> bytes:
    if path is None:
        return b""
    if not os.path.isfile(path):  # A pipe can be read only once.
        raise OSError
    with open(path, "rb") as file:
        return file.read()


def _state_in(config: bytes) -> str:
    """A guess, which the daemon checks. To import a TOML parser takes as long as all the rest."""
    for line in os.fsdecode(config).lstrip("\ufeff").splitlines():
        name, _, value = map(str.strip, line.partition("="))
        if name.strip("\"'") == "state" and value:
            return value[1:].partition(value[0])[0]
    return ""


def _exchange(connection: _socket.socket, request: bytes, raw: bytes) -> bytes | None:
    """The daemon's answer, if it has come whole."""
    answer = io.BytesIO()
    try:
        connection.sendall(len(request).to_bytes(8) + len(raw).to_bytes(8) + request)
        connection.sendall(raw)
        while piece := connection.recv(1 << 16):
            answer.write(piece)
    except OSError:
        return None
    size = answer.tell() - 8
    answer.seek(0)
    return answer.read() if int.from_bytes(answer.read(8)) == size else None
