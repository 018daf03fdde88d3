"""Where a header begins and ends, and its fields (RFC 5322 2.2)."""

import re

from spamd.mail.cutting import PIECE_BYTES

MAX_HEADER_BYTES = 512 * 1024
"""Fields past this are neither read nor changed."""
WHOLE_HEADER_BYTES = 64 * 1024
"""Past this, only the fields that clients show or obey are read, and only the first of each name."""

# With the white space before the colon that RFC 5322 4.5 allows.
_NAME = rb"[!-9;-~]++"
_VALUE = rb".*+(?:\n[ \t].*+)*+"
_FIELD = re.compile(rb"(%s)[ \t]*+:[ \t]*+(%s)\n?" % (_NAME, _VALUE))
_FIELD_OR_REST = re.compile(_FIELD.pattern + rb"|((?s:.++))")
_FIELDS = re.compile(rb"(?>%s[ \t]*+:%s\n?)*+" % (_NAME, _VALUE))
_CONTENT = rb"content-(?:type|transfer-encoding|disposition)"
_SHOWN = rb"from|sender|reply-to|to|cc|subject|date|message-id|list-id|" + _CONTENT
_CONTENT_FIELD, _SHOWN_FIELD = (
    re.compile(rb"\n(%s)[ \t]*+:[ \t]*+(%s)" % (names, _VALUE), re.IGNORECASE) for names in (_CONTENT, _SHOWN)
)
_PREAMBLE = re.compile(rb"(?:\xef\xbb\xbf)?(?:From (?![ \t]*+:).*+\n)?")
_BLANK_LINE = re.compile(rb"\n\r?\n")
_BEFORE_LAST_FIELD = re.compile(rb".*\n(?![ \t])", re.DOTALL)


def has_cr_line_ends(raw: bytes) -> bool:
    """Whether its lines end in CR alone, as on the old Mac OS. A transport may have added one line feed."""
    return not 0 <= raw.find(b"\n") < len(raw) - 1 and 0 <= raw.find(b"\r") < len(raw) - 2


def header_start(raw: bytes) -> int:
    """Where the header begins: after an mbox's From line, or an editor's byte order mark."""
    preamble = _PREAMBLE.match(raw, 0, WHOLE_HEADER_BYTES)
    return preamble.end() if preamble else 0


def header_end(raw: bytes, start: int) -> int:
    """Where the first blank line begins, or else the field that passes the limit.

    No mail software takes anything past a blank line for a header field.
    """
    limit = start + MAX_HEADER_BYTES
    if (blank := _blank_line(raw, start, limit)) is not None:
        return blank
    if len(raw) <= limit:
        return len(raw)
    whole = _BEFORE_LAST_FIELD.match(raw, start, limit)
    return whole.end() - (whole.end() == limit) if whole else start


def read_fields(raw: bytes) -> tuple[list[tuple[bytes, bytes]], int]:
    """Names in lower case with their values, and where the first line that is no field begins."""
    start = header_start(raw)
    limit = min(len(raw), start + WHOLE_HEADER_BYTES)
    found = _FIELD_OR_REST.findall(raw, start, limit)
    end = limit - len(found.pop()[2]) if found and found[-1][2] else limit
    fields = [(name.lower(), value) for name, value, _ in found]
    if limit < len(raw) and fields and raw.find(b"\n", end, limit) < 0:
        # The last field may be cut short, so the search for later ones begins with it.
        last = raw.rfind(b"\n" + found[-1][0], start, end)
        later = _FIELDS.match(raw, last + 1 if last >= 0 else start, start + MAX_HEADER_BYTES)
        if later and later.end() > end:
            cut = _FIELD.match(raw, later.start(), later.end())
            fields[-1] = (fields[-1][0], cut[2]) if cut else fields[-1]
            fields += _first_of_each(_SHOWN_FIELD, raw, later.start(), later.end()).items()
            end = later.end()
    return fields, end


def body_fields(raw: bytes, end: int) -> tuple[dict[bytes, bytes], int]:
    """For a header that runs on at `end`: the content fields that clients still honour, and its body."""
    fields = _first_of_each(_CONTENT_FIELD, raw, end - 1, header_end(raw, end))
    if not fields and end < MAX_HEADER_BYTES - WHOLE_HEADER_BYTES:
        return {}, end
    for start in range(end, min(len(raw), 32 * MAX_HEADER_BYTES), PIECE_BYTES):
        if blank := _BLANK_LINE.search(raw, start - 1, start + PIECE_BYTES + 2):
            return fields, blank.end()
    return {}, end


def content_fields(raw: bytes, start: int, limit: int) -> tuple[dict[bytes, bytes], int]:
    """The fields of a part that say what it holds, and where its body begins."""
    blank = _blank_line(raw, start, limit)
    header = b"\n" + raw[start : limit if blank is None else blank]
    fields = _first_of_each(_CONTENT_FIELD, header, 0, len(header))
    if blank is not None and (fields or blank == start):
        return fields, raw.index(b"\n", blank) + 1
    leading = _FIELDS.match(raw, start, limit)
    return fields, leading.end() if leading else start


def _blank_line(raw: bytes, start: int, limit: int) -> int | None:
    if raw.startswith((b"\n", b"\r\n"), start, limit):
        return start
    blank = _BLANK_LINE.search(raw, start, limit)
    return blank.start() + 1 if blank else None


def _first_of_each(field: re.Pattern[bytes], raw: bytes, start: int, end: int) -> dict[bytes, bytes]:
    fields: dict[bytes, bytes] = {}
    for found in field.finditer(raw, start, end):
        fields.setdefault(found[1].lower(), found[2])
    return fields
