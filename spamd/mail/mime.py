"""What a mail client would show of a message's body: its text, its links and its attachments."""

import binascii
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from fast_mail_parser import ParseError, PyLazyMimePart, parse_email_tree

from spamd.mail.charsets import decode, decode_base64
from spamd.mail.html import Link, read_html

MAX_PARTS = 1000
"""Parts past this are not read."""
MAX_TEXT_BYTES = 1024 * 1024
"""Text and HTML are read up to here, over all parts."""

_CHARSET = re.compile(r"""charset\s*=\s*["']?([^\s"';]+)""", re.IGNORECASE)
_LOOKS_LIKE_HTML = re.compile(rb"<(?:html|body|table|div|font|a href)\b", re.IGNORECASE)
_BASE64_LINES = re.compile(
    rb"(?:^[A-Za-z0-9+/]{40,}+={0,2}\r?\n)++(?:[A-Za-z0-9+/]++={0,2}\r?$)?", re.MULTILINE
)


class Attachment(NamedTuple):
    type: str
    name: str
    size: int
    """Bytes in the message, before decoding."""


@dataclass
class Content:
    texts: list[str] = field(default_factory=list)
    """The visible text of each part. Of alternatives, the one that a client prefers comes first."""
    links: list[Link] = field(default_factory=list)
    """The links in HTML parts."""
    attachments: list[Attachment] = field(default_factory=list)
    types: list[str] = field(default_factory=list)
    """The type of every part."""
    markup: bytes = b""
    """The source of the first HTML part."""
    charset: str = ""
    """The first charset that a text part declares."""
    room: int = MAX_TEXT_BYTES

    def add_text(self, data: bytes, charset: str, html: bool) -> None:
        data = data[: self.room]
        self.room -= len(data)
        self.charset = self.charset or charset
        text = decode(data, charset)
        if html:
            self.markup = self.markup or data
            text, links = read_html(text)
            self.links += links
        self.texts.append(text)


def read_content(entity: bytes, body: bytes) -> Content:
    """The content of a MIME entity. Where its structure is broken, that of its undecoded `body`."""
    content, declared = Content(), ""
    try:
        for part in _parts(parse_email_tree(entity, mode="lazy")):
            content.types.append(kind := part.content_type)
            if part.children:
                continue
            if "/" in kind and not kind.startswith(("text/", "multipart/")):
                content.attachments.append(Attachment(kind, part.filename, part.encoded_size or 0))
                continue
            if part.filename:
                content.attachments.append(Attachment(kind, part.filename, part.encoded_size or 0))
            declared = _charset(part)
            if content.room:
                content.add_text(part.content or b"", declared, kind == "text/html")
    except ParseError:
        _salvage(content, body, declared)
    else:
        if not content.attachments and not any(content.texts) and not content.markup:
            _salvage(content, body, declared)
    return content


def _parts(root: PyLazyMimePart) -> Iterator[PyLazyMimePart]:
    waiting = [root]
    for _ in range(MAX_PARTS):
        if not waiting:
            return
        part = waiting.pop()
        yield part
        # The last alternative is the preferred one (RFC 2046 5.1.4).
        waiting += part.children if part.content_type == "multipart/alternative" else part.children[::-1]


def _charset(part: PyLazyMimePart) -> str:
    for name, values in part.headers.items():
        if name.lower() == "content-type" and (declared := _CHARSET.search(values[0])):
            return declared[1]
    return ""


def _salvage(content: Content, body: bytes, charset: str) -> None:
    """Read a body that the parser refused, undoing the transfer encodings that it appears to have."""
    body = body[:MAX_TEXT_BYTES]
    if not charset and (declared := _CHARSET.search(body[:4096].decode("latin-1"))):
        charset = declared[1]
    if b"=3D" in body or b"=\n" in body or b"=\r\n" in body:
        body = binascii.a2b_qp(body.replace(b"==\n", b"\n").replace(b"==\r\n", b"\n"))
    body = _BASE64_LINES.sub(_decode_if_text, body)
    content.add_text(body, charset, bool(_LOOKS_LIKE_HTML.search(body)))


def _decode_if_text(lines: re.Match[bytes]) -> bytes:
    data = decode_base64(lines[0])
    return b"" if b"\0" in data else data + b"\n"
