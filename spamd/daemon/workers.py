"""Further processes that judge mail from the same sockets.

Each has a socket to the main process, on which it reads the settings, a line at the start and a line at each
reload, and says when it is serving. The socket closes when the main process ends, however it ends, and the
worker then finishes its transactions and ends too.
"""

import asyncio
import logging
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress

import msgspec
import uvloop

from spamd.daemon.logbook import Logbook
from spamd.daemon.serving import serving, stop_signal
from spamd.daemon.sockets import Sockets
from spamd.errors import SpamdError
from spamd.network.spool import budget
from spamd.settings.root import Settings

log = logging.getLogger("spamd.daemon.workers")

_REPLACE_SECONDS = 0.5


class Workers:
    def __init__(self, settings: Settings, sockets: Sockets) -> None:
        self._settings = settings
        self._descriptors = {sock.fileno(): way for way, sock in sockets if way != "web"}
        self._orders: set[asyncio.StreamWriter] = set()
        self._stopping = False
        self._tasks: list[asyncio.Task[None]] = []
        if settings.workers > 1:
            with tempfile.TemporaryFile() as file:  # Some builds of Python lack `os.memfd_create`.
                self._budget = os.dup(file.fileno())
            budget.share(self._budget, 0)

    async def start(self) -> None:
        """Returns once all are serving. Raises SpamdError if one cannot start."""
        outcomes = [asyncio.Future[str]() for _ in range(self._settings.workers - 1)]
        self._tasks = [asyncio.create_task(self._keep(n, it)) for n, it in enumerate(outcomes, 1)]
        for outcome in outcomes:
            if fault := await outcome:
                raise SpamdError(f'{fault}; with "workers = 1" none is needed')

    def reconfigure(self, settings: Settings) -> None:
        self._settings = settings
        for orders in self._orders:
            self._send(orders)

    def stop(self) -> None:
        self._stopping = True
        for orders in self._orders:
            self._send(orders)

    async def wait(self) -> None:
        await asyncio.gather(*self._tasks)

    async def _keep(self, place: int, outcome: asyncio.Future[str]) -> None:
        while not self._stopping:
            try:
                fault = await self._run(place, outcome)
            except OSError as error:
                fault = f"cannot start a worker: {error}"
            if not outcome.done():
                return outcome.set_result(fault)
            if not self._stopping:
                log.error("%s; it is replaced", fault)
                await asyncio.sleep(_REPLACE_SECONDS)
        return None

    async def _run(self, place: int, outcome: asyncio.Future[str]) -> str:
        """One worker's life. Returns how it ended."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            passed = [f"{way}={descriptor}" for descriptor, way in self._descriptors.items()]
            own = [theirs.fileno(), self._budget]
            # Not the loop's subprocesses: uvloop calls setuid for each, which the unit's filter refuses.
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "spamd.daemon.workers", *map(str, [place, *own]), *passed],
                stdin=subprocess.DEVNULL,
                pass_fds=[*own, *self._descriptors],
                start_new_session=True,  # Control-C reaches only the main process, which stops the rest.
            )
            news, orders = await asyncio.open_unix_connection(sock=ours.dup())
        self._orders.add(orders)
        self._send(orders)
        with suppress(ConnectionError):
            async for _ in news:
                if not outcome.done():
                    outcome.set_result("")
        self._orders.remove(orders)
        orders.close()
        return f"worker {process.pid} ended with status {await asyncio.to_thread(process.wait)}"

    def _send(self, orders: asyncio.StreamWriter) -> None:
        if orders.is_closing():
            return
        if self._stopping:
            orders.write_eof()
        else:
            orders.write(msgspec.json.encode(self._settings) + b"\n")


async def _work(main: socket.socket, sockets: Sockets, logbook: Logbook) -> None:
    stop = stop_signal()
    orders, news = await asyncio.open_unix_connection(sock=main, limit=1 << 26)
    decode = msgspec.json.Decoder(Settings).decode
    if not (first := await orders.readline()):
        return
    async with serving(decode(first), sockets, logbook, keeper=False) as (_, reconfigure):

        async def obey() -> None:
            with suppress(ConnectionError):
                async for line in orders:
                    with suppress(SpamdError):  # The main process has checked them.
                        reconfigure(decode(line))
            stop.set()

        obeying = asyncio.create_task(obey())
        log.info("worker %d has started", os.getpid())
        news.write(b"serving\n")
        await stop.wait()
        obeying.cancel()


def _main() -> None:
    place, main, shared = map(int, sys.argv[1:4])
    budget.share(shared, place)
    passed = (argument.split("=") for argument in sys.argv[4:])
    sockets = [(way, socket.socket(fileno=int(number))) for way, number in passed]
    with Logbook.open() as logbook:
        uvloop.run(_work(socket.socket(fileno=main), sockets, logbook))


if __name__ == "__main__":
    _main()
