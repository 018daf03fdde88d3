"""What a mail client would show of a message's body: its text, links, images and attachments."""

import re
from collections.abc import Iterable
from typing import NamedTuple, Self

from spamd.mail import isolation
from spamd.mail.charsets import decode
from spamd.mail.compression import decompress
from spamd.mail.encodings import undo_apparent
from spamd.mail.markup import HTML, SVG, Page, Source
from spamd.mail.mime import Part, Structure

MAX_TEXT_BYTES = 1024 * 1024
"""Text and markup are read up to here, over all parts, as they stand in the message."""

_CALENDAR = "text/calendar"
_ALSO_READ = {"application/xhtml+xml": HTML, "application/ics": _CALENDAR, SVG: SVG}
_SNIFFED_BYTES = 1024
_BEGINS_AS_MARKUP = re.compile(
    rb"(?:\xef\xbb\xbf)?(?>\s++|<\?xml[^>]*+>|<!--[^>]*+>)*+<(?:!doctype\s++)?(?:(svg)|html|head|body|script)\b",
    re.IGNORECASE,
)
_LOOKS_LIKE_HTML = re.compile(rb"<(?:html|body|table|div|font|a href)\b", re.IGNORECASE)
_CHARSET = re.compile(rb"""charset\s*+=\s*+["']?([^\s"';]+)""", re.IGNORECASE)
# RFC 5545 3.1 and 3.3.11.
_FOLD = re.compile(r"\r?\n[ \t]")
_EVENT_TEXT = re.compile(
    r'^(?:SUMMARY|DESCRIPTION|LOCATION|URL)(?:;(?>"[^"\n]*+"|[^":\n]++)*+)?:(.*)',
    re.IGNORECASE | re.MULTILINE,
)


class Link(NamedTuple):
    target: str
    text: str


class Attachment(NamedTuple):
    type: str
    name: str
    size: int
    """Bytes in the message, before decoding."""


class Content:
    def __init__(self, structure: Structure) -> None:
        """It is whole once `markup` has been parsed and given to `complete`, as `read_contents` does."""
        self.texts: list[str] = []
        """The visible text of each part. Of alternatives, only that of the one which a client shows."""
        self.links: list[Link] = []
        """The links in HTML and SVG parts."""
        self.images: list[str] = []
        """The addresses of the remote images in them."""
        self.hidden: dict[str, int] = {}
        """How many characters in them no reader sees, by the means: undisplayed, tiny or colour."""
        self.has_html = False
        self.attachments: list[Attachment] = []
        self._room = MAX_TEXT_BYTES
        self._sources = [source for part in structure.parts if (source := self._read(part))]
        self.markup = [source for source in self._sources if source[0] in (HTML, SVG)]

    def complete(self, pages: Iterable[Page]) -> Self:
        sources, self._sources, self.markup, pages = self._sources, [], [], iter(pages)
        for kind, data, charset in sources:
            if kind in (HTML, SVG):
                text, links, images, hidden = next(pages)
                self.links += map(Link._make, links)
                self.images += images
                for means, characters in hidden.items():
                    self.hidden[means] = self.hidden.get(means, 0) + characters
                self.has_html |= kind == HTML
            elif kind == _CALENDAR:
                text = _event_text(decode(data, charset))
            else:
                text = decode(data, charset)
            if text and not text.isspace():
                self.texts.append(text)
        return self

    def _read(self, part: Part) -> Source | None:
        """None if it has no text that is shown."""
        if part.name or not (part.type.startswith("text/") or not part.opens_as):
            self.attachments.append(Attachment(part.type, part.name, part.end - part.start))
        kind = _type_of_text(part) if part.shown and self._room > 0 else None
        if kind is None:
            return None
        size = min(part.end - part.start, self._room)
        data, charset = part.decoded(size), part.charset
        if data is None or not kind:
            data = undo_apparent(part.raw[part.start : part.start + size] if data is None else data)
            if not charset and (declared := _CHARSET.search(data, 0, 4096)):
                charset = declared[1].decode("latin-1")
            kind = kind or (HTML if _LOOKS_LIKE_HTML.search(data) else "text/plain")
        elif kind == SVG:
            data = decompress(data, self._room)
        self._room -= max(size, len(data))
        return kind, data, charset


def read_contents(structures: Iterable[Structure], promptly: bool = False) -> list[Content]:
    """`promptly` is for the event loop: see `isolation.parse`."""
    contents = list(map(Content, structures))
    markup = [content.markup for content in contents if content.markup]
    pages = iter(isolation.parse(markup, promptly) if markup else ())
    return [content.complete(next(pages) if content.markup else ()) for content in contents]


def _type_of_text(part: Part) -> str | None:
    kind = part.opens_as
    if not kind or kind.startswith("text/"):
        return kind
    if kind == "application/octet-stream" and (
        markup := _BEGINS_AS_MARKUP.match(part.decoded(_SNIFFED_BYTES) or b"")
    ):
        return SVG if markup[1] else HTML
    return _ALSO_READ.get(kind)


def _event_text(calendar: str) -> str:
    """What a client shows of an invitation. If it is no calendar, all of it."""
    lines = _EVENT_TEXT.findall(_FOLD.sub("", calendar))
    if not lines:
        return "" if "BEGIN:VCALENDAR" in calendar else calendar
    return "\n".join(lines).replace("\\n", "\n").replace("\\N", "\n").replace("\\", "")
