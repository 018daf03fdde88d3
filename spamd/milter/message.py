"""One message as a milter is shown it, and the changes that carry out an action on it."""

import re
import time

from msgspec.structs import replace

from spamd.filter.actions import Action
from spamd.mail.header import MAX_HEADER_BYTES
from spamd.milter.packets import header_packet, packet
from spamd.network.listener import REFUSAL
from spamd.network.spool import Spool

_FIELD = re.compile(rb".*+\n(?>[ \t].*+\n)*+")


class MilterMessage:
    def __init__(self, spool: Spool, space: bytes) -> None:
        """`space` is what the MTA leaves out after a field's colon."""
        self.spool = spool
        self.sender: str | None = None
        self.recipients: list[str] = []
        self._space = space
        self._in_field = self._in_body = False
        self.header_bytes = 0
        self._start = 0
        """Where the header that the MTA showed begins in what `read` gives."""

    def add_field(self, data: bytes, ends: bool) -> None:
        if not self._in_field:
            data = data.replace(b"\0", b":" + self._space, 1)
        self.spool.write(data[:-1] + b"\n" if ends else data)
        self._in_field, self.header_bytes = not ends, self.spool.size

    def add_body(self, data: bytes) -> None:
        if not self._in_body:
            self._in_body = True
            self.spool.write(b"\n")
        self.spool.write(data)

    async def read(self, helo: bytes, macros: dict[bytes, bytes]) -> bytes:
        """The message as it will stand in the mailbox, with the Received field that the MTA hides from us."""
        host, name = macros.get(b"j", b"localhost"), macros.get(b"v", b"").partition(b" ")[0]
        received = b"Received: from %s (%s)\n\tby %s (%s) with %s id %s%s; %s\n" % (
            helo or b"unknown",
            macros.get(b"_", b"unknown"),
            host,
            name,
            b"ESMTPS" if macros.get(b"tls_version") else b"ESMTP",
            macros.get(b"i", b""),
            b"\n\tfor <%s>" % self.recipients[0].encode() if len(self.recipients) == 1 else b"",
            time.strftime("%a, %e %b %Y %H:%M:%S %z (%Z)").encode(),
        )
        self._start = len(received)
        return await self.spool.read(received)

    def answer(self, raw: bytes, action: Action) -> list[bytes]:
        """The packets with which to end the message."""
        if action.refuse:
            return [packet(b"y", REFUSAL.encode() + b"\0")]
        header = raw[self._start : self._start + min(self.header_bytes, MAX_HEADER_BYTES)]
        changes, lowered = [], b"\n" + header.lower()
        for name in map(str.encode, action.remove):
            # From the last to the first, since deleting one renumbers those after it.
            places = range(lowered.count(b"\n%s:" % name.lower()), 0, -1)
            changes += [header_packet(b"m", place, name, b"") for place in places]
        for name_text, place in sorted(action.drop, reverse=True):
            changes.append(header_packet(b"m", place, name_text.encode(), b""))
        if action.subject_tag:
            start = lowered.find(b"\nsubject:")
            found = _FIELD.match(header, start) if start >= 0 else None
            subject = found[0] if found else b""
            tagged = replace(action, add=()).apply(subject).partition(b":")[2].removesuffix(b"\n")
            changes.append(self._change(b"m" if subject else b"i", int(bool(subject)), b"Subject", tagged))
        for name_text, value in reversed(action.add):
            changes.append(self._change(b"i", 0, name_text.encode(), b" " + value.encode()))
        return [*changes, packet(b"c")]

    def _change(self, code: bytes, index: int, name: bytes, value: bytes) -> bytes:
        return header_packet(code, index, name, value.removeprefix(self._space))
