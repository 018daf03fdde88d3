"""The base of a listener: it admits listed clients up to the limit, and stops without cutting mail off."""

import asyncio
import ipaddress
import logging
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import lru_cache
from typing import Protocol

from spamd.filter.scanner import Scanner
from spamd.mail.cutting import PIECE_BYTES
from spamd.settings.network import Network

log = logging.getLogger(__name__)


REFUSAL = "550 5.7.1 This message was judged to be spam"

STOP_SECONDS = 25.0
"""How long open transactions get to finish. Those cut off were never acknowledged, so they are sent again."""

_COMPLAINT_SECONDS = 60.0


class Admitted(Protocol):
    """What a listener needs of a connection."""

    deadline: float
    """When the client will have been silent for too long, on the loop's clock."""

    def expire(self) -> None:
        """Close the connection, since its deadline has passed."""

    def dismiss(self) -> None:
        """Close the connection now, or else once its transaction ends and it sees `Listener.stopping`."""


async def in_bulk[T](size: int, work: Callable[..., T], *arguments: object) -> T:
    """`work(*arguments)`, in a thread if it is about more than a few pieces' worth of bytes."""
    if size <= 8 * PIECE_BYTES:
        return work(*arguments)
    return await asyncio.to_thread(work, *arguments)


@lru_cache(maxsize=1024)
def client_address(told: str) -> str:
    """An IP address as a mail server writes it, in its usual form. Empty if it is none."""
    try:
        address = ipaddress.ip_address(told.strip("[]").lower().removeprefix("ipv6:"))
    except ValueError:
        return ""
    return str(getattr(address, "ipv4_mapped", None) or address)


def is_listed(peer: object, network: Network) -> bool:
    """Whether a transport's `peername` may connect. A Unix socket's file mode has already decided."""
    if isinstance(peer, tuple):
        return is_within(peer[0], network.clients)
    return peer is not None


@lru_cache(maxsize=1024)
def is_within(host: str, networks: tuple[str, ...]) -> bool:
    address = ipaddress.ip_address(client_address(host))
    return any(address in ipaddress.ip_network(network) for network in networks)


class Listener(ABC):
    def __init__(self, scanner: Scanner, way: str) -> None:
        self.scanner = scanner
        self.way = way
        self.stopping = False
        self._servers: list[asyncio.Server] = []
        self._connections: dict[Admitted, asyncio.Transport] = {}
        self._sweeping = False
        self._complained = -_COMPLAINT_SECONDS

    @property
    def network(self) -> Network:
        return self.scanner.settings.network

    @abstractmethod
    def connection(self) -> asyncio.Protocol:
        """The protocol for a new connection. It must ask to be admitted, and say when it leaves."""

    async def start(self, sock: socket.socket) -> None:
        """Serve on a socket that is already listening. Call it once for each."""
        loop = asyncio.get_running_loop()
        if sock.family == socket.AF_UNIX:
            # The socket file stays when the server closes, since systemd or another worker may own it.
            server = loop.create_unix_server(
                self.connection, sock=sock, backlog=socket.SOMAXCONN, cleanup_socket=False
            )
        else:
            server = loop.create_server(self.connection, sock=sock, backlog=socket.SOMAXCONN)
        self._servers.append(await server)

    async def stop(self) -> None:
        """Stop accepting, and finish the open transactions."""
        self.stopping = True
        for server in self._servers:
            server.close()
        for connection in list(self._connections):
            connection.dismiss()
        deadline = time.monotonic() + STOP_SECONDS
        while self._connections and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        for transport in list(self._connections.values()):
            transport.abort()

    def admit(self, connection: Admitted, transport: asyncio.Transport) -> bool:
        peer = transport.get_extra_info("peername")
        if not is_listed(peer, self.network):
            if peer:
                self._complain(f'refused {peer[0]}; if it is your mail server, add it to "network.clients"')
        elif len(self._connections) >= self.network.max_connections:
            self._complain(f'{len(self._connections)} connections are open; raise "network.max_connections"')
        elif not self.stopping:
            self._connections[connection] = transport
            if not self._sweeping:
                self._sweep()
            return True
        return False

    def leave(self, connection: Admitted) -> None:
        self._connections.pop(connection, None)

    def _sweep(self) -> None:
        """One slow timer watches every deadline, which is cheaper than a timer for each connection."""
        loop = asyncio.get_running_loop()
        self._sweeping = bool(self._connections)
        if self._sweeping:
            loop.call_later(min(1.0, self.network.idle_seconds / 4), self._sweep)
        now = loop.time()
        for connection in [it for it in self._connections if it.deadline < now]:
            connection.expire()

    def _complain(self, complaint: str) -> None:
        """Whoever can connect must not be able to flood the log."""
        if time.monotonic() - self._complained >= _COMPLAINT_SECONDS:
            self._complained = time.monotonic()
            log.warning("%s: %s", self.way, complaint)
