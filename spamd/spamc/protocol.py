"""Requests and their answers, as SpamAssassin's spamd lays them out for each version of the client.

Each is a first line, header lines, a blank line, and the message or the report.
"""

import re
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO

from spamd.envelope import Envelope
from spamd.filter.actions import Action, shown
from spamd.mail.cutting import PIECE_BYTES
from spamd.mail.header import header_end, header_start
from spamd.network.connection import ProtocolError
from spamd.network.scoring import Fields, action_name, action_score, envelope_of, rules
from spamd.network.spool import Spool
from spamd.verdict import REQUIRED

MAX_HEAD_BYTES = 64 * 1024
"""In Rspamd's dialect the head names every recipient."""

OK = b"SPAMD/1.1 0 EX_OK\r\n"
PONG = b"SPAMD/1.5 0 PONG\r\n"
ECHOES = ("PROCESS", "HEADERS")
"""The verbs that get the message back. With no verdict, it comes back untagged."""

_EX_TEMPFAIL, _EX_PROTOCOL = 75, 76
_VERBS = rb"CHECK|SYMBOLS|REPORT|REPORT_IFSPAM|PROCESS|HEADERS|TELL|PING|SKIP"
_FIRST_LINE = re.compile(rb"(%s) (R?)SPAMC/(\d\.\d)\r?\n" % _VERBS)
_TOLD = re.compile(
    rb"(?:From .*+\n)?(?:X-Envelope-From: <?(.*?)>?\r?\n)?(?:X-Envelope-To: (.*+(?>\n[ \t].*+)*+))?"
)
_BLANK_LINE = re.compile(rb"\n\r?\n")


class Request:
    def __init__(self, spool: Spool) -> None:
        self.spool = spool
        self.verb = ""
        self.version = 0.0
        self.rspamd = False
        """It is in Rspamd's dialect, which Exim speaks with `variant=rspamd`."""
        self.fields: Fields = []
        self.headers: dict[str, str] = {}
        """By their names in lower case."""
        self.whole = False
        self._head: bytes | None = b""
        self._length: int | None = None

    def feed(self, data: bytes, ended: bool) -> bool:
        """Whether the request is now complete. Without Content-length, the end of the stream ends it."""
        if self._head is not None:
            data = self._read_head(self._head + data, ended)
            if self._head is not None:
                return False
        if self._length is not None:
            data = data[: self._length - self.spool.size]
        self.spool.write(data)
        if ended and self._length not in (None, self.spool.size):
            raise ProtocolError(f"Content-length is {self._length}, but {self.spool.size} bytes came")
        return ended or self.spool.size == self._length

    async def message(self) -> bytes:
        """As much of the message as is within the limit. After this, `whole` says whether that is all."""
        if "compress" in self.headers:
            await self.spool.unpack(self._inflate)
        else:
            self.whole = self.spool.whole
        return await self.spool.read()

    def envelope(self, raw: bytes) -> Envelope:
        """spamc has none, but Exim and spamass-milter begin the message with two fields of theirs."""
        if self.rspamd:
            return envelope_of(self.fields)
        told = _TOLD.match(raw, 0, MAX_HEAD_BYTES)
        assert told
        sender, recipients = (None if it is None else it.decode(errors="replace") for it in told.groups())
        addresses = re.findall(r"[^\s<>,]+@[^\s<>,]+", recipients or self.headers.get("user", ""))
        return Envelope("spamc", mail_from=sender, recipients=tuple(addresses))

    def _inflate(self, packed: IO[bytes]) -> Iterator[bytes]:
        stream = zlib.decompressobj()
        try:
            while not stream.eof and (data := stream.unconsumed_tail or packed.read(PIECE_BYTES)):
                yield stream.decompress(data, PIECE_BYTES)
            yield stream.flush()
        except zlib.error as error:
            raise ProtocolError("the message is not compressed with zlib") from error
        self.whole = stream.eof

    def _read_head(self, head: bytes, ended: bool) -> bytes:
        """What follows the head, once that is complete."""
        self._head = head
        if not self.verb and b"\n" in head:
            first = _FIRST_LINE.match(head)
            if not first:
                raise ProtocolError(f"not a request: {head.splitlines()[0][:40]!r}")
            self.verb, self.rspamd, self.version = first[1].decode(), bool(first[2]), float(first[3])
        if self.verb in ("PING", "SKIP") and self.version < 1.5:
            # Before version 1.5 these are one line.
            self._head, self._length = None, 0
            return b""
        blank = _BLANK_LINE.search(head, 0, MAX_HEAD_BYTES)
        if not blank:
            if len(head) > MAX_HEAD_BYTES or (ended and head):
                raise ProtocolError("no blank line ends the request's headers")
            return b""
        for line in head[: blank.start()].decode(errors="replace").split("\n")[1:]:
            name, _, value = line.partition(":")
            self.fields.append((name.strip().lower(), value.strip()))
        self.headers = dict(self.fields)
        self._head, self._length = None, self._declared_length()
        return head[blank.end() :]

    def _declared_length(self) -> int | None:
        if self.verb in ("PING", "SKIP"):
            return 0
        length = self.headers.get("content-length")
        if length is not None and not (length.isdecimal() and len(length) < 16):
            raise ProtocolError(f"Content-length cannot be {length[:40]!r}")
        return None if length is None else int(length)


def error(reason: str, temporary: bool) -> bytes:
    """On this, spamc passes the message on as it was, and Exim defers it."""
    return f"SPAMD/1.0 {_EX_TEMPFAIL if temporary else _EX_PROTOCOL} {reason}\r\n".encode()


def verdict(request: Request, action: Action, raw: bytes) -> Iterable[bytes]:
    """The answer to a verb that asks for a verdict, in pieces."""
    if request.rspamd:
        return [_for_rspamd(action).encode()]
    spam = f"Spam: {action.junk} ; {shown(action_score(action))} / {REQUIRED}\r\n".encode()
    if request.verb == "CHECK":
        return [OK + spam + b"\r\n"]
    body = action.splice(raw) if request.verb == "PROCESS" else [_body(request, action, raw)]
    lines = length = b"Content-length: %d\r\n" % sum(map(len, body))
    if request.verb not in ECHOES:
        # Older clients, Exim among them, take exactly one header line.
        lines = length + spam if request.version >= 1.3 else spam
    elif action.verdict and request.version >= 1.3:
        lines = length + spam
    pieces = iter(body)
    return chain([OK + lines + b"\r\n" + next(pieces)], pieces)


def _body(request: Request, action: Action, raw: bytes) -> bytes:
    match request.verb:
        case "HEADERS":
            end = header_end(raw, header_start(raw))
            return action.apply(raw[: raw.find(b"\n", end) + 1 or end])
        case "SYMBOLS":
            names = ["3LM", *(name for name, _ in action.verdict.reasons)] if action.verdict else []
            return ",".join(names).encode() + (b"\r\n" if request.version < 1.3 else b"")
        case "REPORT_IFSPAM" if not action.junk:
            return b""
    return _report(action).encode()


def _report(action: Action) -> str:
    """Our status field's value, for Exim to put into the message, and then SpamAssassin's table of rules.

    Postal adds up the table. No line is blank, since Exim may put all of them into one header field.
    """
    if not action.verdict:
        return ""
    lines = [" ".join(value.split()) for name, value in action.add if name.endswith("-Status")]
    lines += [f" pts {'rule name':<22} description", f"---- {'-' * 22} {'-' * 50}"]
    lines += [f"{points:4.1f} {name:<22} {text}" for name, points, text in rules(action)]
    return "".join(line + "\n" for line in lines)


def _for_rspamd(action: Action) -> str:
    lines = [
        "RSPAMD/1.3 0 EX_OK",
        f"Metric: default; {action.junk}; {shown(action_score(action))} / {REQUIRED} / 0.0",
        f"Action: {action_name(action)}",
        *(f"Symbol: {name}({points:.2f})" for name, points, _ in rules(action)),
    ]
    return "".join(line + "\r\n" for line in lines)
