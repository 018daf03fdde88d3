"""A message: its bytes, its header fields, and its readable content. Any bytes at all make a message."""

import re

from spamd.mail.charsets import decode_header
from spamd.mail.digests import body_digest
from spamd.mail.lazy import lazy
from spamd.mail.mime import CONTENT_FIELDS, Content, read_content

MAX_HEADER_BYTES = 512 * 1024
"""Fields past this are not read."""

# RFC 5322 2.2, with the white space before the colon that 4.5 allows.
_NAME = rb"[!-9;-~]++"
_VALUE = rb".*+(?>\n[ \t].*+)*+"
_FIELD_OR_REST = re.compile(rb"(%s)[ \t]*+:[ \t]*+(%s)\n?|((?s:.++))" % (_NAME, _VALUE))
_CONTENT_FIELD = re.compile(rb"\n(%s)[ \t]*+:(%s)" % (b"|".join(CONTENT_FIELDS), _VALUE), re.IGNORECASE)
_PREAMBLE = re.compile(rb"(?:\xef\xbb\xbf)?(?:From (?![ \t]*:).*\n)?")
_BLANK_LINE = re.compile(rb"\n\r?\n")
_IN_BRACKETS = re.compile(rb"<\s*+([^<>\s@]++@[^<>\s]++)\s*+>\s*+(?:\([^()]*+\)\s*+)?$")
_BARE = re.compile(rb"(?<![^\s<>()\",;])([^\s<>()\",;@]++@[^\s<>()\",;]++)")


class Message:
    def __init__(self, raw: bytes) -> None:
        self.raw = raw
        start = header_start(raw)
        limit = min(len(raw), start + MAX_HEADER_BYTES)
        found = _FIELD_OR_REST.findall(raw, start, limit)
        self.body_start = limit - len(found.pop()[2]) if found and found[-1][2] else limit
        """Where the first line that is no header field begins. Postfix ends the header there too."""
        self.fields: list[tuple[bytes, bytes]] = [(name.lower(), value) for name, value, _ in found]
        """Names in lower case and values as they came, in order."""
        self.first = dict(reversed(self.fields))
        """The topmost value of each name."""
        self.findings: tuple[str, ...] | None = None
        """The facts that checks found when it arrived. None if it was not checked, or that is not known."""

    def header(self, name: str) -> str:
        """The first field of this lower-case name as text, or ""."""
        return self._text(self.first.get(name.encode(), b""))

    def headers(self, name: str) -> list[str]:
        wanted = name.encode()
        return [self._text(value) for found, value in self.fields if found == wanted]

    @lazy
    def subject(self) -> str:
        return self.header("subject")

    @lazy
    def sender(self) -> str:
        """The address in From, in lower case, or ""."""
        value = self.first.get(b"from", b"")[-400:]
        found = _IN_BRACKETS.search(value) or _BARE.search(value)
        return found[1].decode(errors="replace").lower() if found else ""

    @lazy
    def body_digest(self) -> bytes:
        """Of the start of the body alone, which outlasts a subject tag and the fields that Postfix adds."""
        return body_digest(self.raw, self.body_start)

    @lazy
    def content(self) -> Content:
        raw, start, fields = self.raw, self.body_start, self.first
        if not raw.startswith((b"\n", b"\r\n", b"--"), start):
            # The header runs into lines that are no fields. Clients still honour the fields after those.
            end = min(header_end(raw, start), start + MAX_HEADER_BYTES)
            if late := {name.lower(): value for name, value in _CONTENT_FIELD.findall(raw, start, end)}:
                start, fields = end, late | fields
        return read_content(fields, raw, start)

    def _text(self, value: bytes) -> str:
        return decode_header(value, "" if value.isascii() else self.content.charset)


def header_start(raw: bytes) -> int:
    """Where the header begins: after an mbox's From line, or an editor's byte order mark."""
    preamble = _PREAMBLE.match(raw)
    return preamble.end() if preamble else 0


def header_end(raw: bytes, start: int) -> int:
    """Where the first blank line begins. No mail software takes anything past it for a header field."""
    if raw.startswith((b"\n", b"\r\n"), start):
        return start
    blank = _BLANK_LINE.search(raw, start)
    return blank.start() + 1 if blank else len(raw)
