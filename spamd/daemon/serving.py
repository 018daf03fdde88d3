"""One process's share of the daemon: a state that follows the journal, and a listener on each socket."""

import asyncio
import gc
import signal
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from spamd.daemon.chores import Chores
from spamd.daemon.heap import limit_heap
from spamd.daemon.logbook import Logbook
from spamd.daemon.sockets import Sockets
from spamd.mail.isolation import isolated
from spamd.milter.listener import MilterListener
from spamd.network.listener import Listener
from spamd.network.spool import budget
from spamd.settings.root import Settings
from spamd.smtp.listener import SmtpListener
from spamd.spamc.listener import SpamcListener
from spamd.state.state import State

if TYPE_CHECKING:
    from spamd.web.listener import WebListener

_SWITCH_SECONDS = 0.001
"""How long a background thread can keep the interpreter from a verdict. Python's default is 5 ms.
With less, threads take turns so often that both are slower."""


def stop_signal() -> asyncio.Event:
    """An event that SIGTERM and SIGINT set."""
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


@asynccontextmanager
async def serving(
    settings: Settings, sockets: Sockets, logbook: Logbook, keeper: bool
) -> AsyncIterator[tuple[State, Callable[[Settings], None]]]:
    """Mail is taken within this, and leaving it finishes the open transactions.

    It gives the state, and a function that puts new settings in force.
    """
    limit_heap()
    state = State(settings)
    state.database.outage.logs = state.database.long_lived = True
    state.scanner.observers += [logbook.verdict, state.history.observe, lambda _: state.pace.note_mail()]
    state.pace.is_mail_in_flight = lambda: budget.small + budget.large > 0
    state.observers.append(logbook.lesson)
    chores = Chores(state, keeper)
    listeners = {way: _listener(way, state) for way in dict(sockets)}
    started = set()

    def reconfigure(new: Settings) -> None:
        state.filter.reconfigure(new)
        for listener in listeners.values():
            if isinstance(listener, SmtpListener):
                listener.follow_settings()  # At once, so that the old next hop's trouble ends.

    with isolated():
        chores.start()
        try:
            sys.setswitchinterval(_SWITCH_SECONDS)
            for way, sock in sockets:
                await listeners[way].start(sock)
                started.add(listeners[way])
            gc.freeze()  # A full collection would otherwise stop all mail while it walks through the imports.
            yield state, reconfigure
        finally:
            await asyncio.gather(*(listener.stop() for listener in started))
            chores.stop()


def _listener(way: str, state: State) -> Listener | WebListener:
    if way == "web":
        from spamd.web.listener import WebListener  # aiohttp takes much memory, which workers are spared.

        return WebListener(state)
    if way == "milter":
        return MilterListener(state.scanner)
    if way == "spamc":
        return SpamcListener(state)
    return SmtpListener(state.scanner, lmtp=way == "lmtp")
