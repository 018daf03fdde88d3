"""The daemon's end of `spamd filter`, on a socket in the state folder that only its owner can use.

A request is the sizes of its two parts in 8 bytes each, the command's options and settings, and the message.
The answer is the tagged message after its size. Where the command alone might write something else, the
daemon hangs up instead, and the command does the work itself.
"""

import asyncio
import logging
import os
import tomllib
from collections.abc import AsyncIterator, Coroutine
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import lru_cache
from itertools import chain
from typing import Any

from msgspec.structs import replace

from spamd import __version__
from spamd.daemon.sockets import SETTINGS, bind_unix
from spamd.envelope import Envelope
from spamd.errors import SpamdError
from spamd.lesson import SITE
from spamd.mail import saved
from spamd.mail.header import WHOLE_HEADER_BYTES
from spamd.mailstore.mailboxes import named_user
from spamd.network.connection import ClientConnection, ProtocolError
from spamd.network.listener import Listener, in_bulk
from spamd.network.spool import Spool
from spamd.settings.loading import validate
from spamd.settings.places import filter_socket
from spamd.settings.root import Settings
from spamd.state.state import State

log = logging.getLogger(__name__)

_SIZES_BYTES = 16
_LONGEST_OPTIONS = 1 << 20
_CATCHING_UP_SECONDS = 1.0
_NO_MATTER = ("state", "relay", "workers", *SETTINGS.values())
"""The settings that flags of `spamd run` can change, and that do not bear on a verdict."""


@asynccontextmanager
async def taking_filters_mail(state: State) -> AsyncIterator[None]:
    listener = _FilterListener(state)
    with ExitStack() as stack:
        try:
            folder = os.open(state.settings.state_folder, os.O_RDONLY)
            stack.callback(os.close, folder)
            path = filter_socket(str(state.settings.state_folder), folder)
            sock = stack.enter_context(bind_unix(path, stack))
            os.chmod(path, 0o600)
            await listener.start(sock)
        except OSError as error:  # The folder is read-only, or another daemon has the socket.
            log.debug("spamd filter will judge by itself: %s", error)
        try:
            yield
        finally:
            await listener.stop()


class _FilterListener(Listener):
    def __init__(self, state: State) -> None:
        super().__init__(state.scanner, "filter")
        self.state = state

    def connection(self) -> ClientConnection:
        return _Handoff(self)

    def user_for(self, options: bytes) -> str | None:
        """The user whom the command means. None unless it would judge by the same settings."""
        try:
            version, user, flag, folder, config = map(os.fsdecode, options.split(b"\0", 4))
            theirs, ours, mailboxes = _settings(config), self.state.settings, self.scanner.mailboxes
            same = {name: getattr(ours, name) for name in _NO_MATTER}
            if (version, folder, ours) != (
                __version__,
                flag or theirs.state,
                replace(theirs, maildir=theirs.maildir or ours.maildir, **same),
            ):
                return None
            return named_user(mailboxes, user) if user else mailboxes.only_user or SITE
        except ValueError, SpamdError:
            return None


class _Handoff(ClientConnection):
    listener: _FilterListener

    def __init__(self, listener: _FilterListener) -> None:
        super().__init__(listener, listener.network.idle_seconds)
        self._start = b""
        self._options: bytes | None = None
        self._spool = Spool(listener.scanner.settings)

    @property
    def in_transaction(self) -> bool:
        return bool(self._start)

    def receive(self, data: bytes, ended: bool) -> Coroutine[Any, Any, None] | None:
        if self._options is None:
            self._start += data
            if len(self._start) < _SIZES_BYTES:
                return None
            if (end := _SIZES_BYTES + int.from_bytes(self._start[:8])) > _LONGEST_OPTIONS:
                raise ProtocolError("this is no request of spamd filter")
            if len(self._start) < end:
                return None
            self._options, data = self._start[_SIZES_BYTES:end], self._start[end:]
        self._spool.write(data)
        whole = self._spool.size >= int.from_bytes(self._start[8:_SIZES_BYTES])
        return self._respond(self._options) if whole else None

    def abandon(self) -> None:
        self._spool.close()

    async def _respond(self, options: bytes) -> None:
        state = self.listener.state
        if self._spool.whole and (user := self.listener.user_for(options)) is not None:
            raw = await self._spool.read()
            if not saved.is_packed(start := raw[:WHOLE_HEADER_BYTES]) and saved.as_message(start) == start:
                # The command would know what was trained a moment ago.
                with suppress(SpamdError, TimeoutError):
                    await asyncio.wait_for(asyncio.to_thread(state.follower.catch_up), _CATCHING_UP_SECONDS)
                [action] = await state.scanner.scan(raw, Envelope("filter"), [user])
                if action.verdict:
                    tagged = await in_bulk(len(raw), action.splice, raw)
                    await self.stream(chain([sum(map(len, tagged)).to_bytes(8)], tagged))
        self.transport.close()


@lru_cache(maxsize=4)
def _settings(config: str) -> Settings:
    return validate(tomllib.loads(config.removeprefix("\ufeff")), Settings)
