"""Changing a message's header while passing on every other byte as it came."""

import re
from collections.abc import Iterable
from functools import lru_cache

from spamd.mail.message import header_end, header_start

_PIECE_BYTES = 1 << 20
_INDENTED = re.compile(rb"(?:[ \t].*+\n)++")
_SUBJECT = re.compile(rb"^subject[ \t]*:[ \t]?", re.IGNORECASE | re.MULTILINE)


def splice(
    raw: bytes, add: Iterable[tuple[str, str]], remove: tuple[str, ...], subject_tag: str = ""
) -> bytes:
    """Drop the fields named in `remove`, and put `add` on top, where they leave DKIM signatures valid."""
    # A first line that begins with white space would continue our last field, so ours go after it.
    start = header_start(raw)
    if indented := _INDENTED.match(raw, start):
        start = indented.end()
    end = header_end(raw, start)
    header = raw[start:end]
    line_end = b"\r\n" if raw[: raw.find(b"\n", start) + 1].endswith(b"\r\n") else b"\n"
    lowered = header.lower()
    if any(name.lower().encode() in lowered for name in remove):
        header = _fields_named(remove).sub(b"", header)
    if subject_tag:
        tag = subject_tag.encode()
        subject = _SUBJECT.search(header)
        if not subject:
            add = [*add, ("Subject", subject_tag)]
        elif not header.startswith(tag, subject.end()):
            header = b"%s%s %s" % (header[: subject.end()], tag, header[subject.end() :])
    added = [f"{name}: {value}".encode().replace(b"\n", line_end) + line_end for name, value in add]
    # In pieces, since copying a large body in one step would keep every other thread waiting.
    body = [raw[at : at + _PIECE_BYTES] for at in range(end, len(raw), _PIECE_BYTES)]
    return b"".join([raw[:start], *added, header, *body])


@lru_cache(maxsize=8)
def _fields_named(names: tuple[str, ...]) -> re.Pattern[bytes]:
    choices = "|".join(map(re.escape, names)).encode()
    return re.compile(rb"^(?:%s)[ \t]*+:.*+(?:\n[ \t].*+)*+\n?" % choices, re.IGNORECASE | re.MULTILINE)
