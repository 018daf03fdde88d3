"""aiosmtpd, fitted to a proxy. Only this module uses its internals; tests/smtp/test_server.py pins them.

aiosmtpd reads and dispatches the commands, and does STARTTLS. This adds the reading of a message in bulk,
replies that go out together, and hanging up. It also spares each connection most of aiosmtpd's setting up,
since Postfix makes one for each message before its queue.
"""

import asyncio
import logging
import math
import ssl
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import closing
from typing import Any, cast

import aiosmtpd.smtp
from aiosmtpd.smtp import SMTP

from spamd.mail.cutting import PIECE_BYTES
from spamd.network.listener import Listener, client_address
from spamd.smtp.route import Reply, enhanced
from spamd.smtp.transparency import DataReader

# aiosmtpd logs every command, with its addresses, and prepares those lines even if they are not wanted.
logging.getLogger("mail.log").setLevel(logging.ERROR)
aiosmtpd.smtp.sanitized_log = lambda *_: None

COMMAND_BYTES = 4096


class SmtpServer(SMTP):
    """One connection. Each of `verbs` is served by the method `smtp_VERB`."""

    command_size_limit = COMMAND_BYTES
    command_size_limits = defaultdict(lambda: COMMAND_BYTES)  # noqa: RUF012

    def __init__(
        self, listener: Listener, verbs: frozenset[str], hostname: str, ident: str, tls: ssl.SSLContext | None
    ) -> None:
        self.loop = loop = asyncio.get_running_loop()
        reader = asyncio.StreamReader(PIECE_BYTES, loop)
        asyncio.StreamReaderProtocol.__init__(self, reader, self._cb_client_connected, loop)
        self.hostname, self.__ident__, self.tls_context = hostname, ident, tls
        self._smtp_methods = cast(Any, _Verbs(self, verbs))
        self.listener = listener
        self._idle_seconds = listener.network.idle_seconds
        self._unread: bytearray = reader._buffer  # type: ignore[attr-defined]
        self._data: DataReader | None = None
        self._held = ""
        self._spoken = False

    @property
    def secure(self) -> bool:
        return self._tls_protocol is not None

    @property
    def peer(self) -> str:
        address = self.session.peer if self.session else None
        return client_address(address[0]) if isinstance(address, tuple) else ""

    def reset(self) -> None:
        """Abandon the open transaction. Called on RSET, after STARTTLS and when the connection ends."""

    def dismiss(self) -> None:
        self.hang_up("421 4.3.2 The filter is stopping")

    def expire(self) -> None:
        if self._wire.is_closing():
            self._wire.abort()
        self.hang_up("421 4.4.2 Idle for too long")

    def comes_next(self, command: bytes) -> bool:
        return self._unread.startswith(command)

    async def answer(self, reply: Reply) -> None:
        """While more pipelined commands wait, their replies go out together (RFC 2920 3.2)."""
        if self._unread.find(b"\n") >= 0 and len(self._held) < PIECE_BYTES:
            self._held += reply + "\r\n"
        else:
            self.say(reply)
            await self.flush()

    def say(self, reply: Reply) -> None:
        """Send a reply at once. Call `flush` before the next command is read."""
        replies, self._held = f"{self._held}{reply}\r\n", ""
        if not self._wire.is_closing():
            self._wire.write(replies.encode(errors="replace"))

    async def flush(self) -> None:
        self._reset_timeout()
        if not self._wire.is_closing() and self._wire.get_write_buffer_size():
            await self._writer.drain()
        if self.listener.stopping:
            self.dismiss()

    async def push(self, status: str) -> None:  # type: ignore[override]
        """For aiosmtpd's own replies. The first is the greeting, which has no status code."""
        self.say(enhanced(status) if self._spoken else status)
        self._spoken = True
        await self.flush()

    async def receive(self, reader: DataReader) -> None:
        """Feed it what the client sends, until the message ends. The idle limit then rests until `flush`."""
        self._data, self._next_piece = reader, PIECE_BYTES
        self._arrived: asyncio.Future[None] = self.loop.create_future()
        if self._unread:
            self.data_received(await self._reader.read(len(self._unread)))
        await self._arrived
        self.deadline = math.inf

    def hang_up(self, reply: Reply) -> None:
        if not self._wire.is_closing():
            self.say(reply)
            # A client that does not read would keep a closing connection for ever.
            (self._wire.abort if self._wire.get_write_buffer_size() else self._wire.close)()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        """This is called again after STARTTLS."""
        self._wire = cast(asyncio.Transport, transport)
        super().connection_made(transport)

    def data_received(self, data: bytes) -> None:
        if reader := self._data:
            if (after := reader.feed(data)) is None:
                if reader.size >= self._next_piece:
                    self._next_piece = reader.size + PIECE_BYTES
                    self._reset_timeout()  # A mere trickle counts as idle.
                    self._give_way()
                return
            self._data, data = None, after
            if not self._arrived.cancelled():
                self._arrived.set_result(None)
        self._reader.feed_data(data)

    def eof_received(self) -> bool:
        """The transport then closes itself, which ends the work on this client's commands."""
        return False

    def connection_lost(self, error: Exception | None) -> None:
        super().connection_lost(error)
        self.reset()
        self.listener.leave(self)

    async def _handle_client(self) -> None:
        if self.listener.admit(self, self._wire):
            await super()._handle_client()
        else:
            self.hang_up("421 4.3.2 The filter is busy, or does not serve your address")

    def _give_way(self) -> None:
        """The loop would read on from a fast client for megabytes before it served another."""
        wire = self._wire
        wire.pause_reading()
        self.loop.call_soon(lambda: None if wire.is_closing() else wire.resume_reading())

    def _set_post_data_state(self) -> None:
        self.reset()

    def _reset_timeout(self, duration: float | None = None) -> None:
        self.deadline = self.loop.time() + self._idle_seconds


class _Verbs:
    """In place of aiosmtpd's table of methods, which it builds by inspecting each connection's object."""

    def __init__(self, server: SmtpServer, verbs: frozenset[str]) -> None:
        self._server, self._verbs = server, verbs

    def get(self, verb: str) -> Callable[[str | None], Awaitable[None]] | None:
        return getattr(self._server, "smtp_" + verb) if verb in self._verbs else None


def _share_defaults() -> None:
    """What aiosmtpd would set on each connection is set once, on the class. It changes none in place."""
    with closing(asyncio.new_event_loop()) as loop:
        model = SMTP(object(), enable_SMTPUTF8=True, hostname="unused", loop=loop)
        model._reset_timeout()  # It cancels this timer at the end of each connection.
    for name, value in vars(model).items():
        setattr(SmtpServer, name, value)


_share_defaults()
