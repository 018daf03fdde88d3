"""The main process: it judges mail like any worker, and alone watches the mailboxes and serves the page."""

import asyncio
import logging
import os
import shlex
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AsyncExitStack, suppress

from msgspec.structs import replace

from spamd import __version__
from spamd.daemon import systemd
from spamd.daemon.handoff import taking_filters_mail
from spamd.daemon.logbook import Logbook
from spamd.daemon.serving import serving, stop_signal
from spamd.daemon.sockets import SETTINGS, Sockets, address_of, listening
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


async def run(load: Callable[[], Settings], service: bool) -> None:
    """Serve until SIGTERM or SIGINT. `load` reads the settings, now and at each SIGHUP."""
    started, settings, stop = time.time(), load(), stop_signal()
    async with AsyncExitStack() as stack:
        logbook = stack.enter_context(Logbook.open())
        sockets = _listen(settings, service, stack)
        addresses = {way: address_of(sock) for way, sock in sockets}
        note = presence.Daemon(os.getpid(), started, __version__, settings.workers, addresses)
        stack.enter_context(presence.present(settings.state_folder, note))
        workers = Workers(settings, sockets)
        stack.push_async_callback(workers.wait)
        state, reconfigure = await stack.enter_async_context(serving(settings, sockets, logbook, keeper=True))
        await stack.enter_async_context(taking_filters_mail(state))
        stack.callback(workers.stop)
        await workers.start()
        if settings.imap or settings.maildir or (settings.delivers_locally and addresses.keys() & _PROXIES):
            watcher = Watcher(state, since=started)
            watcher.start()
            stack.push_async_callback(asyncio.to_thread, watcher.stop)
        takers = (reconfigure, workers.reconfigure)
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, _reload, load, state, takers, service)
        for way, sock in sockets:
            log.info("%s is listening on %s", way, address_of(sock))
        log.info("spamd %s is ready, with its state in %s", __version__, state.database.driver.name)
        if not service and "JOURNAL_STREAM" not in os.environ:
            with suppress(OSError):  # A full disk under standard output is no reason to stop.
                os.write(1, os.fsencode("".join(f"{line}\n" for line in _welcome(state, addresses))))
        systemd.notify("READY=1")
        # The watchdog is fed from the loop that judges, so it barks if that loop hangs.
        while not stop.is_set():
            try:
                await asyncio.wait_for(stop.wait(), systemd.watchdog_seconds())
            except TimeoutError:
                systemd.notify("WATCHDOG=1")
        systemd.notify("STOPPING=1")
        log.info("stopping, once the open transactions are finished")


def _listen(settings: Settings, service: bool, stack: AsyncExitStack) -> Sockets:
    # With only accounts to watch, the proxy's default address stays closed: its mail would lie unseen.
    if settings.imap and not (settings.relay or settings.maildir) and settings.listen == Settings().listen:
        settings = replace(settings, listen="")
    if settings.relay or not service:
        return stack.enter_context(listening(settings))
    # A service that was only just installed must not put people's mail where nobody looks for it.
    sockets = stack.enter_context(listening(replace(settings, listen="", lmtp="")))
    if settings.listen or settings.lmtp or dict(sockets).keys() & _PROXIES:
        log.warning('no proxy is started until "relay" is set, to the next hop or to "local"')
    return [(way, sock) for way, sock in sockets if way not in _PROXIES]


def _reload(
    load: Callable[[], Settings], state: State, takers: Iterable[Callable[[Settings], None]], service: bool
) -> None:
    systemd.notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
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
        for take in takers:
            take(new)
    except SpamdError as error:
        log.error("the settings stay as they were: %s", error)
    else:
        log.info("the settings have been reloaded")
    finally:
        systemd.notify("READY=1")


def _welcome(state: State, addresses: dict[str, str]) -> Iterator[str]:
    """What a daemon that was started by hand prints, so that it can be tried at once."""
    settings, mailboxes = state.settings, state.scanner.mailboxes
    host, _, port = addresses.get("smtp", "").rpartition(":")
    in_use = settings.maildir and state.follower.position  # There the `mv` below would junk real mail.
    if host and settings.delivers_locally and not in_use:
        recipient = "USER@DOMAIN" if mailboxes.is_tree else "you@example.org"
        maildir = shlex.quote(str(mailboxes.path(recipient)))
        message = "Subject: You have won\\n\\nClaim your cash prize now. This free offer ends at midnight."
        yield f"Mail is delivered into {maildir}. Send a message:"
        yield (
            f"  python3 -c \"import smtplib; smtplib.SMTP('{host.strip('[]')}', {port})"
            f".sendmail('prize@example.net', '{recipient}', '{message}')\""
        )
        yield "Drag it to Junk, as a mail client would:"
        yield f"  mv {maildir}/new/* {maildir}/.Junk/cur/"
        yield "Send it again, and it goes to Junk by itself."
    if "web" in addresses and state.ready:
        from spamd.web.access import link

        yield f"The web page: {link(state.scanner.key, replace(settings, web=addresses['web']))}"
