"""Changing a message's header while passing on every other byte as it came."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain

from msgspec import Struct

from spamd.mail.cutting import in_pieces, piece_end
from spamd.mail.message import header_end, header_start

_INDENTED = re.compile(rb"(?>[ \t].*+\n)++")
_SUBJECT = re.compile(rb"^subject[ \t]*:[ \t]?", re.IGNORECASE | re.MULTILINE)


class Spliced(Struct):
    """A message with a new header. Iterating gives it in pieces, so its body is never copied whole."""

    head: bytes
    """The new header, and the body's first piece."""
    raw: bytes
    rest: int
    """Where `raw` goes on from there."""

    def __iter__(self) -> Iterator[bytes]:
        pieces = in_pieces(self.head)
        return chain(pieces, in_pieces(self.raw, self.rest)) if self.rest < len(self.raw) else pieces


def splice(
    raw: bytes, add: Iterable[tuple[str, str]], remove: tuple[str, ...], subject_tag: str = ""
) -> Spliced:
    """Drop the fields named in `remove`, and put `add` on top, where they leave DKIM signatures valid."""
    # A first line that begins with white space would continue our last field, so ours go after it.
    start = header_start(raw)
    if indented := _INDENTED.match(raw, start):
        start = indented.end()
    end = header_end(raw, start)
    header = raw[start:end]
    if remove:
        header = _fields_named(remove).sub(b"\n", b"\n" + header)[1:]
    if subject_tag:
        tag = subject_tag.encode()
        subject = _SUBJECT.search(header)
        if not subject:
            add = [*add, ("Subject", subject_tag)]
        elif not header.startswith(tag, subject.end()):
            header = b"%s%s %s" % (header[: subject.end()], tag, header[subject.end() :])
    added = "".join([f"{name}: {value}\n" for name, value in add]).encode()
    if raw.endswith(b"\r\n", 0, raw.find(b"\n", start) + 1):
        added = added.replace(b"\n", b"\r\n")
    rest = piece_end(raw, end)
    return Spliced(b"".join((raw[:start], added, header, raw[end:rest])), raw, rest)


@lru_cache(maxsize=8)
def _fields_named(names: tuple[str, ...]) -> re.Pattern[bytes]:
    """A run of such fields, with the line feed before it."""
    choices = "|".join(map(re.escape, names)).encode()
    field = rb"(?:%s)[ \t]*+:.*+(?>\n[ \t].*+)*+\n?" % choices
    return re.compile(rb"\n%s(?>%s)*+" % (field, field), re.IGNORECASE)
