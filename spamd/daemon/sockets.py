"""The listening sockets: those that systemd passed, and those that the settings name."""

import os
import socket
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from spamd.daemon import systemd
from spamd.errors import SpamdError
from spamd.settings.root import Settings

SETTINGS = {"smtp": "listen", "lmtp": "lmtp", "milter": "milter", "spamc": "spamc", "web": "web"}
"""Each way in, and the setting that holds its address."""

Sockets = list[tuple[str, socket.socket]]

_BACKLOG = 1024


@contextmanager
def listening(settings: Settings) -> Iterator[Sockets]:
    """A socket from systemd takes the place of the address in the settings."""
    sockets = [(name if name in SETTINGS else _unnamed(name), sock) for name, sock in systemd.sockets()]
    passed = {way for way, _ in sockets}
    with ExitStack() as stack:
        for way, setting in SETTINGS.items():
            if way not in passed and (address := getattr(settings, setting).strip()):
                try:
                    sock = bind_unix(address, stack) if "/" in address else _bind_tcp(address, setting)
                except OSError as error:
                    reason = str(error.strerror or error).partition(" (while")[0]
                    raise SpamdError(f'cannot listen on {address} (setting "{setting}"): {reason}') from error
                sockets.append((way, stack.enter_context(sock)))
        yield sockets


def address_of(sock: socket.socket) -> str:
    name = sock.getsockname()
    if sock.family == socket.AF_UNIX:
        return os.fsdecode(name)
    return f"[{name[0]}]:{name[1]}" if sock.family == socket.AF_INET6 else f"{name[0]}:{name[1]}"


def _unnamed(name: str) -> str:
    """Where FileDescriptorName= is not set, systemd gives the unit's name or "unknown"."""
    if name == "unknown" or name.endswith(".socket"):
        return "smtp"
    raise SpamdError(f"a socket has FileDescriptorName={name}; it must be one of {', '.join(SETTINGS)}")


def _bind_tcp(address: str, setting: str) -> socket.socket:
    host, _, port = address.rpartition(":")
    if not (host and port.isascii() and port.isdigit() and int(port) < 65536):
        raise SpamdError(f'setting "{setting}" cannot be "{address}": it is HOST:PORT, or a socket\'s path')
    family, *_, where = min(socket.getaddrinfo(host.strip("[]"), int(port), type=socket.SOCK_STREAM))
    return socket.create_server(where, family=family, backlog=_BACKLOG)


def bind_unix(address: str, stack: ExitStack) -> socket.socket:
    path = Path(address).expanduser().absolute()
    with suppress(FileNotFoundError), socket.socket(socket.AF_UNIX) as probe:
        if stat.S_ISSOCK(path.lstat().st_mode):
            try:
                probe.setblocking(False)
                probe.connect(str(path))
            except ConnectionRefusedError:
                path.unlink()  # A daemon that was killed left it behind.
    sock = socket.create_server(str(path), family=socket.AF_UNIX, backlog=_BACKLOG)
    stack.callback(path.unlink, missing_ok=True)
    # Whoever connects can relay and teach. A folder that not all may enter already says who may.
    path.chmod(0o660 if path.parent.stat().st_mode & stat.S_IXOTH else 0o666)
    return sock
