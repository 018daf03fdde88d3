"""What a mail client would show of a message's body: its text, its links and its attachments."""

import binascii
import re
from collections.abc import Mapping
from typing import NamedTuple

from fast_mail_parser import ParseError, PyLazyMimePart, parse_email_tree

from spamd.mail.charsets import decode, decode_base64
from spamd.mail.html import Link, read_html

MAX_BODY_BYTES = 16 * 1024 * 1024
"""A body is read up to here."""
MAX_PARTS = 1000
"""Parts past this are not read."""
MAX_TEXT_BYTES = 1024 * 1024
"""Text and HTML are read up to here, over all parts."""
MAX_TAGS = 8000
"""HTML tags past this, over all parts, are only stripped: at worst a tree costs their number squared."""

CONTENT_FIELDS = (b"content-type", b"content-transfer-encoding", b"content-disposition")

_LARGE_BYTES = 256 * 1024
_STRICT_FIELDS = re.compile(rb"(?>[!-9;-~]++:[^\r\n]*+(?>\r?\n[ \t][^\r\n]*+)*+\r?\n)++")
_CHARSET = re.compile(r"""charset\s*=\s*["']?([^\s"';]+)""")
_LOOKS_LIKE_HTML = re.compile(rb"<(?:html|body|table|div|font|a href)\b", re.IGNORECASE)
_QUOTED = re.compile(rb"=3D|=\r?\n")
_BASE64_LINES = re.compile(rb"((?>^[A-Za-z0-9+/]{40,}+={0,2}\r?\n)++(?:[A-Za-z0-9+/]++={0,2}\r?$)?)", re.M)


class Attachment(NamedTuple):
    type: str
    name: str
    size: int
    """Bytes in the message, before decoding."""


class Content:
    def __init__(self) -> None:
        self.texts: list[str] = []
        """The visible text of each part. Of alternatives, only that of the one which a client shows."""
        self.links: list[Link] = []
        """The links in HTML parts."""
        self.attachments: list[Attachment] = []
        self.charset = ""
        """The first charset that a text part declares, in lower case."""
        self._room = MAX_TEXT_BYTES
        self._parts = 0
        self._tags = 0

    def add_part(self, part: PyLazyMimePart) -> None:
        """Raises ParseError for text that cannot be decoded."""
        self._parts += 1
        kind, children = part.content_type, part.children
        if kind == "multipart/alternative" and children:
            # The last alternative is the preferred one (RFC 2046 5.1.4). If it has no text, the next may.
            texts = len(self.texts)
            for child in reversed(children):
                if len(self.texts) == texts and self._parts < MAX_PARTS:
                    self.add_part(child)
        elif children:
            for child in children:
                if self._parts < MAX_PARTS:
                    self.add_part(child)
        else:
            is_text = "/" not in kind or kind.startswith(("text/", "multipart/"))
            if part.filename or not is_text:
                self.attachments.append(Attachment(kind, part.filename, part.encoded_size or 0))
            if is_text and self._room:
                charset = _charset(part)
                self.charset = self.charset or charset
                self.add_text(part.content or b"", charset, kind == "text/html")

    def add_text(self, data: bytes, charset: str, html: bool) -> None:
        data = data[: self._room]
        self._room -= len(data)
        text = decode(data, charset)
        if html:
            text, links, tags = read_html(text, MAX_TAGS - self._tags)
            self._tags += tags
            self.links += links
        if text and not text.isspace():
            self.texts.append(text)

    @property
    def has_parts(self) -> bool:
        return self._room < MAX_TEXT_BYTES or bool(self.attachments)


def read_content(fields: Mapping[bytes, bytes], raw: bytes, start: int) -> Content:
    """The content of the body at `start`. Where its structure is broken, what can be made out."""
    content = Content()
    try:
        content.add_part(parse_email_tree(_for_parser(fields, raw, start), mode="lazy"))
    except ParseError:
        pass
    else:
        if content.has_parts:
            return content
    _salvage(content, raw[start : start + MAX_TEXT_BYTES])
    return content


def _for_parser(fields: Mapping[bytes, bytes], raw: bytes, start: int) -> bytes:
    """The body, under a header that the parser reads as clients do. A large one is spared being copied."""
    has_blank = raw.startswith((b"\n", b"\r\n"), start)
    if _LARGE_BYTES < len(raw) <= MAX_BODY_BYTES and has_blank and _STRICT_FIELDS.fullmatch(raw, 0, start):
        encoding = fields.get(b"content-transfer-encoding", b"").removesuffix(b"\r")
        if encoding == encoding.strip():
            return raw
    header = [b"%s: %s\n" % (name, fields[name].strip()) for name in CONTENT_FIELDS if name in fields]
    body = memoryview(raw)[start : start + MAX_BODY_BYTES]
    return b"".join([b"MIME-Version: 1.0\n", *header, b"" if has_blank else b"\n", body])


def _charset(part: PyLazyMimePart) -> str:
    for name, values in part.headers.items():
        if name.lower() == "content-type" and (declared := _CHARSET.search(values[0].lower())):
            return declared[1]
    return ""


def _salvage(content: Content, body: bytes) -> None:
    """Read a body that the parser refused, undoing the transfer encodings that it appears to have."""
    declared = _CHARSET.search(body[:4096].lower().decode("latin-1"))
    charset = content.charset or (declared[1] if declared else "")
    pieces = _BASE64_LINES.split(body)
    pieces[::2] = [binascii.a2b_qp(text) if _QUOTED.search(text) else text for text in pieces[::2]]
    pieces[1::2] = [b"" if b"\0" in data else data for data in map(decode_base64, pieces[1::2])]
    body = b"\n".join(pieces)
    content.add_text(body, charset, bool(_LOOKS_LIKE_HTML.search(body)))
