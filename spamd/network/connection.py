"""A connection that is parsed as its bytes arrive, and answers one request at a time."""

import asyncio
import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Coroutine, Iterable
from typing import Any, cast

from spamd.errors import SpamdError
from spamd.mail.printable import printable
from spamd.network.listener import Listener

log = logging.getLogger(__name__)


class ProtocolError(Exception):
    """The client broke the protocol. The text says how."""


class ClientConnection(asyncio.Protocol, ABC):
    transport: asyncio.Transport

    def __init__(self, listener: Listener, idle_seconds: float) -> None:
        self.listener = listener
        self._idle_seconds = idle_seconds
        self._loop = asyncio.get_running_loop()
        self._await_client()
        self._task: asyncio.Task[None] | None = None
        self._waiting = b""
        self._ended = False
        self._writable: asyncio.Event | None = None
        """There is one while the client lags behind what we send."""

    @property
    @abstractmethod
    def in_transaction(self) -> bool: ...

    @abstractmethod
    def receive(self, data: bytes, ended: bool) -> Coroutine[Any, Any, None] | None:
        """Take in more bytes. Once they complete a request, return the work of answering it."""

    def abandon(self) -> None:
        """Let go of the request that was coming in. Called when the connection and its work have ended."""

    def refusal(self, reason: str, temporary: bool) -> bytes:
        """The last words to a client that cannot be served, where the protocol has any."""
        return b""

    def dismiss(self) -> None:
        if not self._task and not self.in_transaction:
            self.transport.close()

    def expire(self) -> None:
        self.transport.abort()

    def say(self, *pieces: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.writelines(pieces)

    async def stream(self, pieces: Iterable[bytes]) -> None:
        """Send a message no faster than the client reads it, so that no copy of it builds up."""
        for number, piece in enumerate(pieces):
            if self._writable:
                self._await_client()
                await self._writable.wait()
            elif number > 1:
                await asyncio.sleep(0)
            if self.transport.is_closing():
                break
            self.transport.write(piece)

    def pause_writing(self) -> None:
        self._writable = asyncio.Event()

    def resume_writing(self) -> None:
        if self._writable:
            self._writable.set()
        self._writable = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        if not self.listener.admit(self, self.transport):
            self._refuse("the filter is busy, or does not serve your address", temporary=True)

    def connection_lost(self, exc: Exception | None) -> None:
        self.listener.leave(self)
        self.resume_writing()
        if not self._task:
            self.abandon()

    def data_received(self, data: bytes) -> None:
        if self._task:
            self._waiting += data
            self.transport.pause_reading()
        else:
            self._advance(data)

    def eof_received(self) -> bool:
        """Stay open, since spamc and Exim close their half and then wait for the answer."""
        self._ended = True
        if not self._task:
            self._advance(b"")
        return True

    def _advance(self, data: bytes) -> None:
        if self.transport.is_closing():
            return None
        self._await_client()
        try:
            work = self.receive(data, self._ended)
        except Exception as error:
            return self._fail(error)
        if work:
            self.deadline = math.inf
            self._task = self._loop.create_task(self._answer(work))
        elif self._ended or (self.listener.stopping and not self.in_transaction):
            self.transport.close()
        return None

    async def _answer(self, work: Coroutine[Any, Any, None]) -> None:
        try:
            await work
        except Exception as error:
            self._fail(error)
        self._await_client()
        self._task, data, self._waiting = None, self._waiting, b""
        self._advance(data)
        if self._task:
            return
        if self.transport.is_closing():
            self.abandon()
        elif not self._ended:
            self.transport.resume_reading()

    def _fail(self, error: Exception) -> None:
        clients_fault = isinstance(error, ProtocolError)
        reason = printable(str(error) if clients_fault or isinstance(error, SpamdError) else repr(error), 200)
        log.error("%s: a request failed: %s", self.listener.way, reason)
        self._refuse(reason, temporary=not clients_fault)

    def _refuse(self, reason: str, temporary: bool) -> None:
        self.say(self.refusal(reason, temporary))
        self.transport.close()

    def _await_client(self) -> None:
        self.deadline = self._loop.time() + self._idle_seconds
