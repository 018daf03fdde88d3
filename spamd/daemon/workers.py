"""Further processes that judge mail from the same sockets.

Each reads the settings from a pipe, a line at the start and a line at each reload. The pipe closes when the
main process ends, however it ends, and the worker then finishes its transactions and ends too.
"""

import asyncio
import logging
import os
import socket
import sys
from asyncio.subprocess import PIPE, Process
from contextlib import suppress

import msgspec
import uvloop

from spamd.daemon.logbook import Logbook
from spamd.daemon.serving import serving, stop_signal
from spamd.daemon.sockets import Sockets
from spamd.errors import SpamdError
from spamd.settings.root import Settings

log = logging.getLogger("spamd.daemon.workers")

_REPLACE_SECONDS = 0.5


class Workers:
    def __init__(self, settings: Settings, sockets: Sockets) -> None:
        self._settings = settings
        self._descriptors = {sock.fileno(): way for way, sock in sockets if way != "web"}
        self._processes: set[Process] = set()
        self._stopping = False
        self._tasks: list[asyncio.Task[None]] = []

    def start(self) -> None:
        self._tasks = [asyncio.create_task(self._keep_one()) for _ in range(self._settings.workers - 1)]

    def reconfigure(self, settings: Settings) -> None:
        self._settings = settings
        for process in self._processes:
            self._send(process)

    def stop(self) -> None:
        self._stopping = True
        for process in self._processes:
            self._send(process)

    async def wait(self) -> None:
        await asyncio.gather(*self._tasks)

    async def _keep_one(self) -> None:
        arguments = [f"{way}={descriptor}" for descriptor, way in self._descriptors.items()]
        while not self._stopping:
            try:
                process = await asyncio.create_subprocess_exec(
                    *(sys.executable, "-P", "-m", "spamd.daemon.workers", *arguments),
                    stdin=PIPE,
                    pass_fds=list(self._descriptors),
                    start_new_session=True,  # Control-C reaches only the main process, which stops the rest.
                )
            except OSError as error:
                log.error("cannot start a worker: %s", error)
            else:
                self._processes.add(process)
                self._send(process)
                status = await process.wait()
                self._processes.remove(process)
                if self._stopping:
                    return
                log.error("worker %d ended with status %d, and is replaced", process.pid, status)
            await asyncio.sleep(_REPLACE_SECONDS)

    def _send(self, process: Process) -> None:
        assert process.stdin
        if self._stopping:
            process.stdin.close()
        elif not process.stdin.is_closing():
            process.stdin.write(msgspec.json.encode(self._settings) + b"\n")


async def _work(sockets: Sockets, logbook: Logbook) -> None:
    stop, orders = stop_signal(), asyncio.StreamReader(limit=1 << 26)
    await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(orders), sys.stdin
    )
    decode = msgspec.json.Decoder(Settings).decode
    if not (first := await orders.readline()):
        return
    async with serving(decode(first), sockets, logbook, keeper=False) as state:

        async def obey() -> None:
            async for line in orders:
                with suppress(SpamdError):  # The main process has checked them.
                    state.filter.reconfigure(decode(line))
            stop.set()

        obeying = asyncio.create_task(obey())
        log.info("worker %d has started", os.getpid())
        await stop.wait()
        obeying.cancel()


def _main() -> None:
    passed = [argument.split("=") for argument in sys.argv[1:]]
    with Logbook.open() as logbook:
        uvloop.run(_work([(way, socket.socket(fileno=int(number))) for way, number in passed], logbook))


if __name__ == "__main__":
    _main()
