"""One client's connection, in SMTP or LMTP (RFC 2033).

aiosmtpd reads and dispatches the commands, and does STARTTLS and the idle limit. Its own MAIL, RCPT and DATA
rewrite addresses and refuse parameters and lines that real mail has, so those are ours.
"""

import asyncio
import logging
import ssl
from collections import defaultdict
from typing import NamedTuple, cast

import aiosmtpd.smtp
from aiosmtpd.smtp import SMTP, TLSSetupException

from spamd.mail.cutting import PIECE_BYTES
from spamd.mail.printable import printable
from spamd.network.gate import Gate
from spamd.smtp.envelope import Origin, Reply, Route, has_control, name_of, parse_path
from spamd.smtp.transaction import Transaction
from spamd.smtp.transparency import Arrival

log = logging.getLogger(__name__)
# aiosmtpd logs every command, with its addresses, and prepares those lines even if they are not wanted.
logging.getLogger("mail.log").setLevel(logging.ERROR)
aiosmtpd.smtp.sanitized_log = lambda *_: None

COMMAND_BYTES = 4096
_MOST_XFORWARDS = 16
_XFORWARD = "XFORWARD NAME ADDR PORT PROTO HELO IDENT SOURCE"
_VERBS = ["smtp_" + verb for verb in ("MAIL", "RCPT", "DATA", "RSET", "NOOP", "VRFY", "QUIT", "STARTTLS")]
_TOO_LARGE = "552 5.3.4 The message is larger than the advertised SIZE"


class Setup(NamedTuple):
    """What follows from the settings. A connection keeps the one that it began with."""

    route: Route
    tls: ssl.SSLContext | None
    hostname: str
    signature: str


class Session(SMTP):
    line_length_limit = PIECE_BYTES
    command_size_limit = COMMAND_BYTES
    command_size_limits = defaultdict(lambda: COMMAND_BYTES)  # noqa: RUF012

    def __init__(self, gate: Gate, setup: Setup) -> None:
        self._gate = gate
        self._route = setup.route
        self._lmtp = gate.way == "lmtp"
        self._greeted = False
        self._xforward: list[list[str]] = []
        self._transaction: Transaction | None = None
        self._arrival: Arrival | None = None
        """The message that is coming in."""
        self._held = ""
        self._next_reset = 0.0
        self._next_piece = 0
        super().__init__(
            _NoHooks(),
            enable_SMTPUTF8=True,
            hostname=setup.hostname,
            ident=f"{'LMTP' if self._lmtp else 'ESMTP'} {setup.signature}",
            tls_context=setup.tls,
            timeout=gate.network.idle_seconds,
            loop=asyncio.get_running_loop(),
        )

    def __dir__(self) -> list[str]:
        """The verbs that we take. aiosmtpd searches this for each connection, which is slow if it is long."""
        return [*_VERBS, "smtp_XFORWARD", *(["smtp_LHLO"] if self._lmtp else ["smtp_HELO", "smtp_EHLO"])]

    def dismiss(self) -> None:
        if not self._transaction:
            self._hang_up("421 4.3.2 The filter is stopping")

    def connection_lost(self, error: Exception | None) -> None:
        super().connection_lost(error)
        self._set_post_data_state()
        self._gate.leave(self)

    def data_received(self, data: bytes) -> None:
        """A message is taken in here, in bulk. Only commands go through aiosmtpd's stream."""
        if arrival := self._arrival:
            if (after := arrival.feed(data)) is None:
                if arrival.size >= self._next_piece:
                    self._next_piece = arrival.size + PIECE_BYTES
                    self._reset_timeout()  # A mere trickle counts as idle.
                    self._give_way()
                return
            self._arrival, data = None, after
            if not self._arrived.cancelled():
                self._arrived.set_result(None)
        self._reader.feed_data(data)

    async def push(self, status: str) -> None:  # type: ignore[override]
        replies, self._held = f"{self._held}{status}\r\n", ""
        if not (transport := self._writer.transport).is_closing():
            transport.write(replies.encode(errors="replace"))
            if transport.get_write_buffer_size():
                await self._writer.drain()
        if self._gate.stopping:
            self.dismiss()

    async def handle_exception(self, error: Exception) -> str:
        """aiosmtpd would answer 500, and the client would bounce the mail."""
        cause = error.__cause__ if isinstance(error, TLSSetupException) else error
        log.error("%s: mail is deferred after an error: %s", self._gate.way, printable(repr(cause), 200))
        return "451 4.3.0 An error in the filter; try again later"

    async def smtp_HELO(self, hostname: str | None) -> None:
        await self._hello(hostname, [])

    async def smtp_EHLO(self, hostname: str | None) -> None:
        offers = [f"SIZE {self._gate.network.max_message_bytes}", "PIPELINING", "8BITMIME", "SMTPUTF8"]
        offers += ["DSN"] if await self._route.takes_dsn() else []
        offers += ["STARTTLS"] if self.tls_context and not self._tls_protocol else []
        await self._hello(hostname, [*offers, _XFORWARD])

    smtp_LHLO = smtp_EHLO

    async def smtp_STARTTLS(self, arg: str) -> None:
        if self._tls_protocol:
            return await self.push("503 5.5.1 TLS has already started")
        await super().smtp_STARTTLS(arg)
        if self._tls_protocol:
            self._greeted = False
        return None

    async def smtp_VRFY(self, arg: str | None) -> None:
        await self.push("252 2.0.0 Send mail to find out")

    async def smtp_XFORWARD(self, arg: str | None) -> None:
        if self._transaction:
            await self._answer("503 5.5.1 XFORWARD comes before MAIL")
        elif not arg or has_control(arg) or not all("=" in each for each in arg.split()):
            await self._answer("501 5.5.4 Syntax: XFORWARD attribute=value...")
        else:
            self._xforward = [*self._xforward[1 - _MOST_XFORWARDS :], arg.split()]
            await self._answer("250 2.0.0 Ok")

    async def smtp_MAIL(self, arg: str | None) -> None:
        sender = parse_path("FROM", arg)
        if not self._greeted or self._transaction:
            await self._answer("503 5.5.1 MAIL comes once, after the greeting")
        elif not sender:
            await self._answer("501 5.1.7 Syntax: MAIL FROM:<address>")
        elif any(map(self._declares_too_much, sender.parameters)):
            await self._answer(_TOO_LARGE)
        else:
            origin = Origin(sender, self._xforward, one_reply=not self._lmtp)
            self._transaction = Transaction(self._gate.scanner, self._route, origin)
            await self._answer("250 2.1.0 Ok")

    async def smtp_RCPT(self, arg: str | None) -> None:
        recipient = parse_path("TO", arg)
        if not self._transaction:
            await self._answer("503 5.5.1 MAIL comes first")
        elif not recipient or not recipient.address:
            await self._answer("501 5.1.3 Syntax: RCPT TO:<address>")
        else:
            await self._answer(await self._transaction.add(recipient, self._unread[:6] == b"DATA\r\n"))

    async def smtp_DATA(self, arg: str | None) -> None:
        transaction = self._transaction
        if not transaction or not transaction.recipients:
            return await self.push("503 5.5.1 No recipient has been accepted")
        await self.push("354 End with <CR><LF>.<CR><LF>")
        raw = await self._receive()
        count = len(transaction.recipients) if self._lmtp else 1
        try:
            replies = [_TOO_LARGE] * count if raw is None else await transaction.finish(raw)
        except Exception as error:
            replies = [await self.handle_exception(error)] * count
        self._set_post_data_state()
        return await self.push("\r\n".join(replies[:count]))

    async def _handle_client(self) -> None:
        self._unread: bytearray = self._reader._buffer  # type: ignore[attr-defined]
        if self._gate.admit(self, cast(asyncio.Transport, self.transport)):
            await super()._handle_client()
        else:
            self._hang_up("421 4.3.2 The filter is busy, or does not serve your address")

    async def _hello(self, hostname: str | None, offers: list[str]) -> None:
        if not hostname:
            return await self.push("501 5.5.4 Give your host's name")
        self._set_post_data_state()
        self._greeted = True
        *lines, last = self.hostname, *offers
        return await self.push("".join(f"250-{line}\r\n" for line in lines) + f"250 {last}")

    async def _answer(self, reply: Reply) -> None:
        """While more pipelined commands wait, their replies go out together (RFC 2920 3.2)."""
        if self._unread.find(b"\n") >= 0 and len(self._held) < PIECE_BYTES:
            self._held += reply + "\r\n"
        else:
            await self.push(reply)

    async def _receive(self) -> bytes | None:
        """The message; None if it is too large."""
        arrival = self._arrival = Arrival(self._gate.network.max_message_bytes)
        self._next_piece = PIECE_BYTES
        self._arrived: asyncio.Future[None] = self.loop.create_future()
        if self._unread:
            self.data_received(await self._reader.read(len(self._unread)))
        await self._arrived
        return arrival.message()

    def _give_way(self) -> None:
        """The loop would read on from a fast client for megabytes before it served another."""
        transport = cast(asyncio.Transport, self._writer.transport)
        transport.pause_reading()
        self.loop.call_soon(lambda: None if transport.is_closing() else transport.resume_reading())

    def _declares_too_much(self, parameter: str) -> bool:
        size = parameter[5:]
        declared = name_of(parameter) == "SIZE" and size.isdecimal()
        return declared and int(size) > self._gate.network.max_message_bytes

    def _set_post_data_state(self) -> None:
        if self._transaction:
            self._transaction.close()
        self._transaction, self._xforward = None, []

    def _reset_timeout(self, duration: float | None = None) -> None:
        """A new timer for each command is dear, and the idle limit need only be right to a hundredth."""
        if (now := self.loop.time()) >= self._next_reset:
            self._next_reset = now + self._timeout_duration / 100
            super()._reset_timeout(duration)

    def _timeout_cb(self) -> None:
        self._hang_up("421 4.4.2 Idle for too long")

    def _hang_up(self, reply: Reply) -> None:
        transport = self._writer.transport
        if not transport.is_closing():
            transport.write(f"{self._held}{reply}\r\n".encode(errors="replace"))
            # A client that does not read would keep a closing connection for ever.
            (transport.abort if transport.get_write_buffer_size() else transport.close)()


class _NoHooks:
    def __dir__(self) -> list[str]:
        return []
