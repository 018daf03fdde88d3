"""The main process: it judges mail like any worker, and alone watches the mailboxes and serves the page."""

import asyncio
import logging
import os
import signal
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress

import uvloop
from msgspec.structs import replace

from spamd import __version__
from spamd.daemon import systemd
from spamd.daemon.handoff import taking_filters_mail
from spamd.daemon.logbook import Logbook
from spamd.daemon.serving import serving, stop_signal
from spamd.daemon.sockets import SETTINGS, Sockets, address_of, listening
from spamd.daemon.welcome import welcome
from spamd.daemon.workers import Workers
from spamd.errors import SpamdError
from spamd.settings.network import next_hop
from spamd.settings.root import Settings
from spamd.state.state import State
from spamd.store import presence
from spamd.watcher.watcher import Watcher

log = logging.getLogger(__name__)

_PROXIES = ("smtp", "lmtp")
_FIXED = ("state", "database", "maildir", "imap", "workers", *SETTINGS.values())
"""The settings that only a restart changes."""


def run(load: Callable[[], Settings], service: bool) -> None:
    """Serve until SIGTERM or SIGINT. `load` reads the settings, now and at each SIGHUP."""
    started, settings = time.time(), load()
    # With only accounts to watch, the proxy's default address stays closed: its mail would lie unseen.
    idle = settings.imap and not (settings.relay or settings.maildir) and settings.listen == Settings().listen
    wanted = replace(settings, listen="") if idle else settings
    # A service that was only just installed must not put people's mail where nobody looks for it.
    undecided = service and not settings.relay
    with (
        Logbook.open() as logbook,
        listening(replace(wanted, listen="", lmtp="") if undecided else wanted) as sockets,
    ):
        if undecided and (wanted.listen or wanted.lmtp or dict(sockets).keys() & _PROXIES):
            log.warning('no proxy is started until "relay" is set, to the next hop or to "local"')
            sockets = [(way, sock) for way, sock in sockets if way not in _PROXIES]
        uvloop.run(_serve(settings, load, sockets, logbook, started, service))


async def _serve(
    settings: Settings,
    load: Callable[[], Settings],
    sockets: Sockets,
    logbook: Logbook,
    started: float,
    service: bool,
) -> None:
    stop = stop_signal()
    addresses = {way: address_of(sock) for way, sock in sockets}
    watched = settings.mail_template if settings.maildir or addresses.keys() & _PROXIES else ""
    note = presence.Daemon(os.getpid(), started, __version__, settings.workers, addresses)
    async with AsyncExitStack() as stack:
        stack.enter_context(presence.present(settings.state_folder, note))
        workers = Workers(settings, sockets)
        stack.push_async_callback(workers.wait)
        state = await stack.enter_async_context(serving(settings, sockets, logbook, keeper=True))
        await stack.enter_async_context(taking_filters_mail(state))
        stack.callback(workers.stop)
        await workers.start()
        if watched or settings.imap:
            watcher = Watcher(state, since=started)
            watcher.start()
            stack.push_async_callback(asyncio.to_thread, watcher.stop)
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, _reload, load, state, workers, service)
        for way, sock in sockets:
            log.info("%s is listening on %s", way, address_of(sock))
        log.info("spamd %s is ready, with its state in %s", __version__, state.database.driver.name)
        if not service and "JOURNAL_STREAM" not in os.environ:
            with suppress(OSError):  # A full disk under standard output is no reason to stop.
                os.write(1, os.fsencode("".join(f"{line}\n" for line in welcome(state, addresses))))
        systemd.notify("READY=1")
        await _stay_alive(stop)
        systemd.notify("STOPPING=1")
        log.info("stopping, once the open transactions are finished")


async def _stay_alive(stop: asyncio.Event) -> None:
    """The watchdog is fed from the loop that judges, so it barks if that loop hangs."""
    while True:
        try:
            await asyncio.wait_for(stop.wait(), systemd.watchdog_seconds())
            return
        except TimeoutError:
            systemd.notify("WATCHDOG=1")


def _reload(load: Callable[[], Settings], state: State, workers: Workers, service: bool) -> None:
    systemd.notify_reloading()
    try:
        old, new = state.settings, load()
        changed = [name for name in _FIXED if getattr(old, name) != getattr(new, name)]
        if old.delivers_locally != new.delivers_locally or (service and bool(old.relay) != bool(new.relay)):
            changed.append("relay")
        if old.watching.enabled != new.watching.enabled:
            changed.append("watching.enabled")
        if changed:
            raise SpamdError(f'this change of "{changed[0]}" needs a restart')
        if not new.delivers_locally:
            next_hop(new.relay)
        state.filter.reconfigure(new)
    except SpamdError as error:
        log.error("the settings stay as they were: %s", error)
    else:
        workers.reconfigure(new)
        log.info("the settings have been reloaded")
    finally:
        systemd.notify("READY=1")
