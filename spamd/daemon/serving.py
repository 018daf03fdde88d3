"""One process's share of the daemon: a state that follows the journal, and a listener on each socket."""

import asyncio
import gc
import importlib
import signal
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Protocol

from spamd.daemon.allocator import release_freed_memory
from spamd.daemon.chores import Chores
from spamd.daemon.logbook import Logbook
from spamd.daemon.sockets import Sockets
from spamd.settings.root import Settings
from spamd.state.state import State

_SWITCH_SECONDS = 0.0002
"""How long a background thread can keep the interpreter from a verdict. Python's default is 5 ms."""


class Listener(Protocol):
    async def start(self, sock: socket.socket) -> None: ...

    async def stop(self) -> None: ...


def stop_signal() -> asyncio.Event:
    """An event that SIGTERM and SIGINT set."""
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


@asynccontextmanager
async def serving(
    settings: Settings, sockets: Sockets, logbook: Logbook, keeper: bool
) -> AsyncIterator[State]:
    """Mail is taken within this. Leaving it finishes the open transactions."""
    release_freed_memory()
    state = State(settings)
    state.database.outage.logs = True
    state.scanner.observers += [logbook.verdict, state.history.observe, lambda _: state.pace.note_mail()]
    state.observers.append(logbook.lesson)
    listeners = [(_listener(way, state), sock) for way, sock in sockets if way != "web"]
    chores = Chores(state, keeper)
    chores.start()
    started = []
    try:
        sys.setswitchinterval(_SWITCH_SECONDS)
        for listener, sock in listeners:
            await listener.start(sock)
            started.append(listener)
        # SQLAlchemy and aiohttp take longer to import than all that mail needs, so mail does not wait.
        await asyncio.to_thread(importlib.import_module, "spamd.store.journal")
        for sock in (sock for way, sock in sockets if way == "web"):
            listener = await asyncio.to_thread(_listener, "web", state)
            await listener.start(sock)
            started.append(listener)
        gc.freeze()  # A full collection would otherwise stop all mail while it walks through the imports.
        yield state
    finally:
        await asyncio.gather(*(listener.stop() for listener in started))
        chores.stop()


def _listener(way: str, state: State) -> Listener:
    """A way in is imported only if it is used, which saves time and memory."""
    if way == "web":
        from spamd.web.listener import WebListener

        return WebListener(state)
    if way == "milter":
        from spamd.milter.listener import MilterListener

        return MilterListener(state.scanner)
    if way == "spamc":
        from spamd.spamc.listener import SpamcListener

        return SpamcListener(state)
    from spamd.smtp.listener import SmtpListener

    return SmtpListener(state.scanner, lmtp=way == "lmtp")
