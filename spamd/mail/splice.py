"""Changing a message's header while passing on every other byte as it came."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from itertools import chain, count

from msgspec import Struct

from spamd.mail.cutting import in_pieces, piece_end
from spamd.mail.header import MAX_HEADER_BYTES, has_cr_line_ends, header_end, header_start

_INDENTED = re.compile(rb"(?>[ \t].*+\n)++")
_FIELD = rb"(?:%s)[ \t]*+:.*+(?>\n[ \t].*+)*+\n?"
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
    raw: bytes,
    add: Iterable[tuple[str, str]],
    remove: tuple[str, ...],
    subject_tag: str = "",
    drop: Collection[tuple[str, int]] = (),
) -> Spliced:
    """Put `add` on top, where it leaves DKIM signatures valid.

    All fields named in `remove` go. So do those in `drop`, each given as a name and its place from 1.
    """
    if has_cr_line_ends(raw):
        lines, added_end = (raw[:-1], b"\n") if raw.endswith(b"\n") else (raw, b"")
        spliced = b"".join(splice(lines.replace(b"\r", b"\n"), add, remove, subject_tag, drop))
        return Spliced(spliced.replace(b"\n", b"\r") + added_end, b"", 0)
    # A first line that begins with white space would continue our last field, so ours go after it.
    start = header_start(raw)
    if indented := _INDENTED.match(raw, start, start + MAX_HEADER_BYTES):
        start = indented.end()
    end = header_end(raw, start)
    header = raw[start:end]
    for name in {name for name, _ in drop}:
        header = _without(header, name, {place for other, place in drop if other == name})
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


def values_named(raw: bytes, name: str) -> list[bytes]:
    """Of all the fields of this name, as `drop` counts them. `Message.fields` may end sooner."""
    start = header_start(raw)
    header = raw[start : header_end(raw, start)]
    fields = _field_named(name).findall(header) if name.lower().encode() in header.lower() else ()
    return [field.partition(b":")[2].strip() for field in fields]


def _without(header: bytes, name: str, places: set[int]) -> bytes:
    numbers = count(1)
    return _field_named(name).sub(lambda found: b"" if next(numbers) in places else found[0], header)


@lru_cache(maxsize=8)
def _field_named(name: str) -> re.Pattern[bytes]:
    return re.compile(b"^" + _FIELD % re.escape(name).encode(), re.IGNORECASE | re.MULTILINE)


@lru_cache(maxsize=8)
def _fields_named(names: tuple[str, ...]) -> re.Pattern[bytes]:
    """A run of such fields, with the line feed before it."""
    choices = "|".join(map(re.escape, names)).encode()
    field = _FIELD % choices
    return re.compile(rb"\n%s(?>%s)*+" % (field, field), re.IGNORECASE)
