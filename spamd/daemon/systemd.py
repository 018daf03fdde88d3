"""systemd's protocols, sd_notify(3) and sd_listen_fds(3). Without systemd they do nothing."""

import logging
import os
import socket

log = logging.getLogger(__name__)

_FIRST_DESCRIPTOR = 3


def sockets() -> list[tuple[str, socket.socket]]:
    """The sockets that were passed to this process, each with its FileDescriptorName."""
    pid, count, names = (os.environ.pop(f"LISTEN_{name}", "") for name in ("PID", "FDS", "FDNAMES"))
    if pid != str(os.getpid()):
        return []
    named = dict(enumerate(names.split(":")))
    passed = [socket.socket(fileno=_FIRST_DESCRIPTOR + n) for n in range(int(count or 0))]
    for sock in passed:
        sock.set_inheritable(False)
    return [(named.get(n) or "unknown", sock) for n, sock in enumerate(passed)]


def notify(*assignments: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as sock:
                sock.sendto(
                    "\n".join(assignments).encode(), "\0" + address[1:] if address[0] == "@" else address
                )
        except OSError as error:
            log.warning("cannot notify systemd: %s", error)


def watchdog_seconds() -> float | None:
    """How often to say that we are alive, if that is wanted."""
    if os.environ.get("WATCHDOG_PID", str(os.getpid())) != str(os.getpid()):
        return None
    return int(os.environ.get("WATCHDOG_USEC") or 0) / 3e6 or None
