"""A message: its bytes, its header fields, and its readable content. Any bytes at all make a message."""

import re
from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any

from spamd.envelope import Envelope
from spamd.mail.charsets import MAX_FIELD_BYTES, decode_header
from spamd.mail.content import Content, read_contents
from spamd.mail.digests import body_digest
from spamd.mail.header import body_fields, has_cr_line_ends, read_fields
from spamd.mail.mime import Structure

_MOST_OF_A_NAME = 100
_NESTED_COMMENTS = 4
_QUOTED_OR_COMMENT = re.compile(rb'"(?>[^"\\]++|\\.)*+"?|\([^()]*+\)', re.DOTALL)
_IN_BRACKETS = re.compile(rb"<\s*+([^<>\s@]++@[^<>\s]++)\s*+>")
_BARE = re.compile(rb"(?<![^\s<>()\",;])([^\s<>()\",;@]++@[^\s<>()\",;]++)")
_COMMENT = re.compile(r"\(([^()]*+)\)")


class Message:
    def __init__(self, raw: bytes) -> None:
        self.raw = raw = raw.replace(b"\r", b"\n") if has_cr_line_ends(raw) else raw
        fields, end = read_fields(raw)
        self.body_start = end
        """Where the first line that is no header field begins. Postfix ends the header there too."""
        self.fields = fields
        """Names in lower case and values as they came, in order."""
        self.first = dict(reversed(self.fields))
        """The topmost value of each name."""
        self.findings: tuple[str, ...] | None = None
        """The facts that checks found when it arrived. None if it was not checked, or that is not known."""
        self.envelope: Envelope | None = None
        """How it arrived. None if it is read from a file."""
        self.derived: dict[Hashable, Any] = {}
        """What others have worked out from it and may need again, each under a key of their own."""
        self._is_read = False

    def header(self, name: str) -> str:
        """The first field of this lower-case name as text, or ""."""
        return self._text(self.first.get(name.encode(), b""))

    def headers(self, name: str) -> list[str]:
        """The first hundred fields of this name."""
        return list(map(self._text, self.values(name.encode())[:_MOST_OF_A_NAME]))

    def values(self, name: bytes) -> list[bytes]:
        """Of all the fields of this lower-case name, as they came."""
        return [value for found, value in self.fields if found == name] if name in self.first else []

    @cached_property
    def subject(self) -> str:
        return self.header("subject")

    @cached_property
    def author(self) -> str:
        """From, as text."""
        return self.header("from")

    @cached_property
    def sender(self) -> str:
        """The address in From, in lower case, or ""."""
        value = visible = self.first.get(b"from", b"")
        if len(value) > MAX_FIELD_BYTES:
            value = visible = b" ".join(value.split())[-8 * MAX_FIELD_BYTES :]
        for _ in range(_NESTED_COMMENTS):
            visible = _QUOTED_OR_COMMENT.sub(b" ", visible)
            if b"(" not in visible:
                break
        for text in (visible, value):
            if found := _IN_BRACKETS.findall(text)[-1:] or _BARE.findall(text):
                return str(found[0][-400:], "utf-8", "replace").lower()
        return ""

    @cached_property
    def sender_name(self) -> str:
        """The display name in From, or the comment that stands for one, or ""."""
        text = self.author
        name, bracket, _ = text.rpartition("<")
        if not (bracket and name) and (comment := _COMMENT.search(text)):
            name = comment[1]
        name = name.strip()
        return name[1:-1].replace('\\"', '"').strip() if name[:1] == name[-1:] == '"' else name

    @cached_property
    def body_digest(self) -> bytes:
        """Of the start of the body alone, which outlasts a subject tag and the fields that Postfix adds."""
        return body_digest(self.raw, self.body_start)

    @cached_property
    def structure(self) -> Structure:
        raw, start = self.raw, self.body_start
        if raw.startswith((b"\n", b"\r\n"), start):
            return Structure(self.first, raw, raw.index(b"\n", start) + 1)
        late, start = ({}, start) if raw.startswith(b"--", start) else body_fields(raw, start)
        return Structure(late | self.first, raw, start)

    @cached_property
    def content(self) -> Content:
        """Raises ParserError if the parser of its markup crashes or overruns."""
        read_bodies([self])
        return self.content

    def _text(self, value: bytes) -> str:
        if value.isascii():
            return decode_header(value)
        return decode_header(value, self._charset)

    @cached_property
    def _charset(self) -> str:
        return next((it.charset for it in self.structure.parts if it.shown and it.charset), "")


def read_bodies(messages: Iterable[Message], promptly: bool = False) -> None:
    """Fill in the `content` of several at once, which costs less than one by one."""
    if unread := [it for it in messages if not it._is_read]:
        for message, content in zip(
            unread, read_contents([it.structure for it in unread], promptly), strict=True
        ):
            message.content, message._is_read = content, True
