"""A body's MIME structure (RFC 2045 and 2046): the parts that a mail client shows or offers.

Parts are places in the message's own bytes, and the limits apply while they are found. A MIME library builds
its whole tree first, which lets a message choose what it costs.
"""

import binascii
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache

import stringzilla as sz
from msgspec import Struct

from spamd.mail.charsets import MAX_FIELD_BYTES, decode, decode_header
from spamd.mail.cutting import PIECE_BYTES
from spamd.mail.encodings import signed_content, undo_base64
from spamd.mail.header import content_fields

MAX_BODY_BYTES = 16 * 1024 * 1024
"""A body is read up to here."""
MAX_PARTS = 1000
"""Parts past this are not read."""
MAX_DEPTH = 255
"""What is nested deeper is read as text."""

# The work on one message is counted in bytes that are searched for a boundary. Other bytes cost more.
_WORK = 4 * MAX_BODY_BYTES
_LEAST_WORK = 32 * 1024
_HEADER_COST, _DECODING_COST, _FALSE_BOUNDARY_COST = 64, 16, 4096

_TYPE = re.compile(rb"\s*+(?:\([^()]*+\)\s*+)?\"?([\w.+-]{1,100}+/[\w.+-]{1,100}+)")
_PARAMETER = re.compile(
    rb'[;\s]((?:boundary|charset|name|filename)(?:\*\d{0,3}\*?)?)\s*+=\s*+(?:"((?>[^"\\]++|\\.)*+)|([^;]*+))',
    re.IGNORECASE,
)
_MOST_PARAMETERS = 50
_LONGEST_WORD = 200
_AFTER_BOUNDARY = re.compile(rb"(--)|[ \t]{0,200}+\r?(?:\n|\Z)")
_MESSAGES = ("message/rfc822", "message/global")
_SIGNED = ("application/pkcs7-mime", "application/x-pkcs7-mime")
# Clients open an attachment by its name, whatever type it is sent as.
_BY_EXTENSION = {
    **dict.fromkeys(("htm", "html", "shtml", "xhtml"), "text/html"),
    **dict.fromkeys(("svg", "svgz"), "image/svg+xml"),
    "ics": "text/calendar",
    "txt": "text/plain",
    "eml": "message/rfc822",
    "p7m": "application/pkcs7-mime",
}


class Part(Struct):
    type: str
    """As it is declared, in lower case."""
    opens_as: str
    """The type that a client takes it for. Empty if its structure is broken."""
    name: str
    charset: str
    encoding: bytes
    raw: bytes
    start: int
    end: int
    shown: bool = True
    """False within an alternative that clients pass over."""

    @property
    def is_blank(self) -> bool:
        return self.end - self.start < 100 and not self.raw[self.start : self.end].strip()

    def decoded(self, limit: int) -> bytes | None:
        """Its first `limit` bytes without their transfer encoding, or None if they do not have that."""
        data = self.raw[self.start : min(self.end, self.start + limit)]
        if self.encoding == b"base64":
            return undo_base64(data)
        return binascii.a2b_qp(data) if self.encoding == b"quoted-printable" else data


class Structure:
    def __init__(self, fields: Mapping[bytes, bytes], raw: bytes, start: int) -> None:
        """That of the body at `start`, under a header with these fields."""
        self.parts: list[Part] = []
        """Those that hold no others, and signed ones, in order."""
        self.messages: list[Part] = []
        """The attached messages, but not those within them."""
        self._count = 0
        self._work = _WORK
        self._add(_part(fields, raw, start, min(len(raw), start + MAX_BODY_BYTES)), 0)

    def _add(self, found: tuple[Part, bytes], depth: int) -> None:
        part, boundary = found
        self._count += 1
        kind, first = part.opens_as, len(self.parts)
        if kind.startswith("multipart/") or kind in _MESSAGES:
            if depth < MAX_DEPTH and kind in _MESSAGES:
                outer = len(self.messages)
                self._add(self._within(part), depth + 1)
                self.messages[outer:] = [part]
            elif depth < MAX_DEPTH and boundary:
                default = "message/rfc822" if kind == "multipart/digest" else "text/plain"
                children = []
                for start, end in self._spans(part, boundary):
                    before = len(self.parts)
                    self._add(self._entity(part.raw, start, end, default), depth + 1)
                    children.append(self.parts[before:])
                if kind == "multipart/alternative":
                    _choose(children)
            if len(self.parts) == first:
                part.opens_as = ""
                self.parts.append(part)
            return
        self.parts.append(part)
        if kind in _SIGNED and depth < MAX_DEPTH and (data := signed_content(self._decoded(part))):
            self._add(self._entity(data, 0, len(data)), depth + 1)

    def _within(self, message: Part) -> tuple[Part, bytes]:
        if message.encoding in (b"base64", b"quoted-printable") and (data := self._decoded(message)):
            return self._entity(data, 0, len(data))
        return self._entity(message.raw, message.start, message.end)

    def _entity(self, raw: bytes, start: int, end: int, default: str = "text/plain") -> tuple[Part, bytes]:
        fields, body = content_fields(raw, start, min(end, start + self._affordable(_HEADER_COST)))
        self._work -= (body - start) * _HEADER_COST
        return _part(fields, raw, body, end, default)

    def _decoded(self, part: Part) -> bytes:
        size = min(part.end - part.start, self._affordable(_DECODING_COST))
        self._work -= size * _DECODING_COST
        return part.decoded(size) or b""

    def _spans(self, multipart: Part, boundary: bytes) -> Iterator[tuple[int, int]]:
        """Where its parts are. The last runs to the end, if no boundary closes it."""
        raw, delimiter = multipart.raw, b"\n--" + boundary
        at, opened = multipart.start - 1, None
        if not raw.startswith(b"\n", at):  # No blank line came before the body.
            at += 1
        end = min(multipart.end, at + self._affordable(1))
        self._work -= end - at
        while at < end and self._count < MAX_PARTS:
            found = sz.find(raw, delimiter, at, min(end, at + PIECE_BYTES + len(delimiter)))
            if found < 0:
                at += PIECE_BYTES
            elif after := _AFTER_BOUNDARY.match(raw, found + len(delimiter), end):
                if opened is not None:
                    yield opened, max(opened, found - raw.endswith(b"\r", 0, found))
                if after[1]:
                    return
                at, opened = after.end() - 1, after.end()
            else:
                at = found + 1
                self._work -= _FALSE_BOUNDARY_COST
                if self._work < 0:
                    break
        if opened is not None and self._count < MAX_PARTS:
            yield opened, multipart.end

    def _affordable(self, cost: int) -> int:
        """How many bytes one step may take. Half of the work is kept for later steps."""
        return max(self._work // 2, _LEAST_WORK) // cost


def _part(
    fields: Mapping[bytes, bytes], raw: bytes, start: int, end: int, default: str = "text/plain"
) -> tuple[Part, bytes]:
    """A part, and its boundary."""
    described = fields.get(b"content-type", b""), fields.get(b"content-disposition", b"")
    encoding = fields.get(b"content-transfer-encoding", b"")[:_LONGEST_WORD]
    describe = _describe_usual if len(described[0]) + len(described[1]) <= _LONGEST_WORD else _describe
    kind, opens_as, name, charset, encoding, boundary = describe(*described, encoding, default)
    return Part(kind, opens_as, name, charset, encoding, raw, start, end), boundary


def _describe(
    declared: bytes, disposition: bytes, encoding: bytes, default: str
) -> tuple[str, str, str, str, bytes, bytes]:
    """The first fields of a `Part`, and its boundary."""
    found = _TYPE.match(declared)
    opens_as = kind = found[1].lower().decode() if found else default
    given = _parameters(declared + b";" + disposition)
    name = ""
    if named := given.get(b"filename") or given.get(b"name"):
        name = decode_header(named)
        if not kind.startswith(("multipart/", "message/", "text/html")):
            opens_as = _BY_EXTENSION.get(name.rstrip(". ").rpartition(".")[2].lower(), kind)
    charset = _first_word(given.get(b"charset", b"")).decode("latin-1")
    return kind, opens_as, name, charset, _first_word(encoding), given.get(b"boundary", b"")[:_LONGEST_WORD]


_describe_usual = lru_cache(maxsize=512)(_describe)
"""Most parts that hold text are declared in one of a few ways."""


def _first_word(value: bytes) -> bytes:
    return b"".join(value[:_LONGEST_WORD].lower().split()[:1]).strip(b"'\";")


def _parameters(value: bytes) -> dict[bytes, bytes]:
    """The first of each name that matters here. Those that RFC 2231 splits or escapes come first."""
    given: dict[bytes, bytes] = {}
    for name, quoted, bare in _PARAMETER.findall(value)[_MOST_PARAMETERS::-1]:
        given[name.lower()] = quoted.replace(b'\\"', b'"').translate(None, b"\r\n") or bare.strip()
    if b"*" not in value:
        return given
    from email.utils import decode_params  # Slow to import, and few messages need it.

    pairs = [(name.decode(), text[-MAX_FIELD_BYTES:].decode("latin-1")) for name, text in given.items()]
    with suppress(TypeError):  # It fails on a name that comes both with and without a number.
        for name, whole in decode_params([("", ""), *[it for it in pairs if "*" in it[0]]])[1:]:
            charset, _language, text = whole if isinstance(whole, tuple) else ("", "", whole)
            given[name.encode()] = decode(text[1:-1].encode("latin-1"), charset or "").encode()
    return given


def _choose(alternatives: list[list[Part]]) -> None:
    """Clients show HTML before plain text, and the last of equals (RFC 2046 5.1.4). They add a calendar."""

    chosen, best = None, (False, False, False)
    for parts in alternatives:
        kinds = {it.opens_as for it in parts if it.shown and not it.is_blank}
        if (rank := ("text/html" in kinds, "text/plain" in kinds, bool(kinds - {"text/calendar"}))) >= best:
            chosen, best = parts, rank
    for parts in alternatives:
        for part in parts if parts is not chosen else ():
            part.shown = part.shown and part.opens_as == "text/calendar"
