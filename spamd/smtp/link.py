"""One connection to the next hop. Whatever goes wrong on it becomes a 451, and closes it."""

import asyncio
import math
import re
import socket
import ssl
from collections.abc import Iterator
from typing import cast

from spamd.errors import SpamdError
from spamd.mail.printable import printable
from spamd.smtp.route import Reply, enhanced

_MOST_BYTES, _MOST_LINES = 64 * 1024, 1000
_LINE = re.compile(rb"([2-5]\d\d)(?:(-)| |(?=\r?\n))(.*)\n")
# These are about the connection or our commands. Passed on as they are, they would bounce good mail.
_NOT_ABOUT_THE_MAIL = ("421", "503", "530")


class RelayLink(asyncio.Protocol):
    _transport: asyncio.Transport

    def __init__(self, seconds: float) -> None:
        """The next hop has `seconds` to answer a command, or to take more of a message."""
        self.seconds = seconds
        self.extensions: dict[str, list[str]] = {}
        self.fault = ""
        """Why it is closed; empty while it is open."""
        self.stalled = False
        self.complaint = ""
        """A demand of the next hop's that keeps all mail from it, such as for a login."""
        self._loop = asyncio.get_running_loop()
        self._unread = b""
        self._lines: list[str] = []
        self._replies: list[list[str]] = []
        self._wanted = 1
        """The greeting is the first reply."""
        self._paused = False
        self._waiter: asyncio.Future[None] | None = None
        self._each = True
        """Whether each reply ends the wait, or only the last one that is wanted."""
        self._allowed = seconds
        self._due = math.inf
        """When the wait, or the rest, has lasted too long."""

    async def greeting(self) -> str:
        return " ".join(await self._expect("220"))

    async def hello(self, lmtp: bool, tls: ssl.SSLContext | None, host: str) -> None:
        """Learn the extensions. With `tls`, secure the connection and learn them again."""
        self._write(f"{'LHLO' if lmtp else 'EHLO'} {socket.gethostname()}\r\n".encode(), 1)
        offers = [line[4:].upper().split() for line in (await self._expect("250"))[1:]]
        self.extensions = {offer[0]: offer[1:] for offer in offers if offer}
        if tls:
            if "STARTTLS" not in self.extensions:
                raise SpamdError('it offers no STARTTLS, which "network.relay_tls" requires')
            self._write(b"STARTTLS\r\n", 1)
            await self._expect("220")
            secured = await self._loop.start_tls(self._transport, self, tls, server_hostname=host)
            self._transport = cast(asyncio.Transport, secured)
            await self.hello(lmtp, None, host)

    async def ask(self, *commands: str) -> list[Reply]:
        """A reply to each command, in one round trip where the next hop allows it."""
        if len(commands) > 1 and "PIPELINING" not in self.extensions:
            return [(await self.ask(command))[0] for command in commands]
        self._write(("\r\n".join(commands) + "\r\n").encode(errors="surrogateescape"), len(commands))
        while self._wanted and not self.fault:
            await self._wait(self.seconds, each=False)
        return [self._take("3" if it == "DATA" else "2") for it in commands]

    async def send(self, pieces: Iterator[bytes], replies: int) -> None:
        """Send a message's content, to which so many `replies` are due."""
        piece = next(pieces)
        for following in pieces:
            self._write(piece, 0)
            await (self._wait(self.seconds) if self._paused and not self.fault else asyncio.sleep(0))
            piece = following
        self._write(piece, replies)

    async def reply(self, seconds: float) -> Reply:
        """The next reply to a message's content."""
        while not self._replies and not self.fault:
            await self._wait(seconds)
        return self._take("2")

    def rest(self, seconds: float) -> None:
        """Say goodbye, unless it is used again within `seconds`."""
        self._due = self._loop.time() + seconds

    def quit(self) -> None:
        """Close it. Any open transaction is abandoned: a message is never ended by this."""
        if self._wanted or self._paused or self._transport.is_closing():
            self.fail("abandoned")
        elif not self.fault:
            self.fault = "closed"
            self._transport.write(b"QUIT\r\n")
            self._transport.close()

    def fail(self, fault: str) -> None:
        if not self.fault:
            self.fault = fault
            self._transport.abort()
        self._wake()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._tick()

    def connection_lost(self, exc: Exception | None) -> None:
        self.fail("it closed the connection")

    def pause_writing(self) -> None:
        self._paused = True

    def resume_writing(self) -> None:
        self._paused = False
        self._wake()

    def data_received(self, data: bytes) -> None:
        data, start = self._unread + data, 0
        while self._wanted and (line := _LINE.match(data, start)):
            start = line.end()
            self._lines.append(printable(line[0].rstrip().decode("utf-8", "replace")))
            if not line[2]:
                self._replies.append(self._lines)
                self._lines = []
                self._wanted -= 1
        self._unread = unread = data[start:]
        endless = len(unread) > _MOST_BYTES or len(self._lines) > _MOST_LINES
        if endless or (unread and (not self._wanted or b"\n" in unread)):
            self.fail("it said, out of turn: " + printable(unread[:100].decode(errors="replace").strip()))
        elif self._replies and (self._each or not self._wanted):
            self._wake()
        elif self._replies and start:
            self._due = self._loop.time() + self._allowed

    def _take(self, success: str) -> Reply:
        """The next reply: a refusal, or one that begins with `success`. It stands though the link fails."""
        if not self._replies:
            return f"451 4.4.2 The next hop failed: {self.fault}"
        lines = self._replies.pop(0)
        reply = (lines[0] if len(lines) == 1 else " ".join([lines[-1][:3], *(x[4:] for x in lines)]))[:500]
        if reply[0] not in (success, "4", "5"):
            return f"451 4.5.0 The next hop said, out of order: {reply[:450]}"
        if not reply.startswith(_NOT_ABOUT_THE_MAIL):
            return enhanced(reply)
        if reply.startswith("421"):
            self.fail(f"it said {reply[:200]}")
        elif reply.startswith("530"):
            self.complaint = f"it said {reply[:200]}"
        return f"451 4.4.0 The next hop said: {reply[:450]}"

    def _write(self, data: bytes, replies: int) -> None:
        self._due = math.inf
        if self._transport.is_closing():
            self.fail("it closed the connection")
        else:
            self._wanted += replies
            self._transport.write(data)

    async def _expect(self, code: str) -> list[str]:
        while self._wanted and not self.fault:
            await self._wait(self.seconds)
        if self._replies and not (last := self._replies[0][-1]).startswith(code):
            raise SpamdError(f"it said {last[:200]}")
        if self.fault:
            raise SpamdError(self.fault)
        return self._replies.pop()

    def _wait(self, seconds: float, each: bool = True) -> asyncio.Future[None]:
        self._allowed, self._due, self._each = seconds, self._loop.time() + seconds, each
        self._waiter = self._loop.create_future()
        return self._waiter

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._due = math.inf
            self._waiter.set_result(None)

    def _tick(self) -> None:
        """One slow timer watches every deadline, which is cheaper than a timer for each."""
        if self.fault:
            return
        if self._loop.time() < self._due:
            self._loop.call_later(min(1.0, self.seconds / 4), self._tick)
        elif self._wanted or self._paused:
            self.stalled = True
            self.fail(f"it did not answer in {self._allowed:g} seconds")
        else:
            self.quit()
