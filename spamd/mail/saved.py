"""Mail as people save it: packed, re-encoded, or many to an mbox. And files that are no mail."""

import codecs
import importlib
import re
from collections.abc import Iterator
from io import BytesIO
from itertools import chain
from mmap import mmap
from typing import IO

from spamd.mail.compression import MAX_DECOMPRESSED_BYTES
from spamd.mail.header import WHOLE_HEADER_BYTES, has_cr_line_ends

NO_HEADER = "no mail header"

_CHUNK_BYTES = 1 << 20
_UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_COMPRESSED = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"BZh": "bz2", b"\xfd7zXZ\0": "lzma"}
_RECODED = (*_UTF_16, *_COMPRESSED)
_NOT_MAIL = {
    b"CRYPTED\x03\x07": "encrypted by Dovecot's mail_crypt",
    b"Dovecot-LZ4": "compressed with LZ4",
    b"// <!-- <mdb:mork": "an index of Thunderbird's",
    b"PK\x03\x04": "a zip archive; unpack it first",
    b"\xd0\xcf\x11\xe0": "in Outlook's or Office's own format; save it as .eml",
    b"!BDN": "an Outlook data file; export its mail as mbox",
}

# Editors add a byte order mark or blank lines, MMDF adds control-A, and Apple Mail the message's length.
_LEAD = re.compile(rb"(?>\xef\xbb\xbf|[ \t\r\x01]*+\n)*+(?:(\d{1,10}) *+\n)?")
_HEADER = (
    rb"(?>[!-9;-~]++:.*+\n|[^\0\r\n][^\0\n]*+\n){0,2000}?"
    rb"(?i:from|to|subject|date|received|message-id|return-path|content-type|mime-version)[ \t]*+:"
)
_BEGINS_WITH_HEADER = re.compile(_HEADER)
# Its address and date may be missing. A sentence that begins with the word has no header after it.
_FROM_LINE = (
    rb"From (?:\S*+[ \t]*+\r?|.{0,200}?(?:\d{4}|\d:\d\d).{0,60}+)\n(?=>From |[!-9;-~]++:)(?=%s)" % _HEADER
)
_FIRST_FROM_LINE = re.compile(rb"From (?![ \t]*+:)")
_LATER_FROM_LINE = re.compile(rb"\n(?:\xef\xbb\xbf)?(%s)" % _FROM_LINE)
_MMDF_ENTRY = re.compile(rb"\x01{4}\r?\n((?>[^\x01]++|\x01(?!\x01{3}))*+)(?:\x01{4}\r?\n?)?")
_ESCAPED_FROM = re.compile(rb"\n>(>*From )")
# Until a folder is compacted, it still holds what was moved out of it, such as ham rescued from Junk.
_GONE = re.compile(rb"(?>[^\r\n].*+\n){0,20}?(?:X-Mozilla-Status: \w{3}[89a-fA-F]\s|X-IMAP: \d)")


class DamagedFileError(OSError):
    pass


def is_recoded(start: bytes) -> bool:
    """Whether a file that begins so is compressed, or in UTF-16."""
    return start.startswith(_RECODED)


def is_packed(start: bytes) -> bool:
    """Whether a file that begins so needs `unpacked`."""
    return is_recoded(start) or has_cr_line_ends(start) or _has_doubled_cr(start)


def unpacked(file: IO[bytes]) -> Iterator[bytes]:
    """A file in chunks: not compressed, not in UTF-16, and with LF or CRLF. Raises DamagedFileError."""
    chunks = _decompressed(file)
    if (first := next(chunks, b"")).startswith(_UTF_16):
        chunks = map(str.encode, codecs.iterdecode(chain([first], chunks), "utf-16", "replace"))
        first = next(chunks, b"")
    only_cr, doubled_cr = has_cr_line_ends(first), _has_doubled_cr(first)
    for chunk in chain([first], chunks):
        yield chunk.replace(b"\r", b"\n") if only_cr else chunk.replace(b"\r", b"") if doubled_cr else chunk


def as_message(data: bytes) -> bytes:
    """A file that holds one message, as that message. Raises DamagedFileError."""
    if is_packed(data):
        whole = BytesIO()
        for chunk in unpacked(BytesIO(data)):
            if whole.write(chunk) and whole.tell() >= MAX_DECOMPRESSED_BYTES:
                break
        data = whole.getvalue()
    lead = _LEAD.match(data)
    if lead and (start := lead.end()) and _BEGINS_WITH_HEADER.match(data, start):
        return data[start : start + int(lead[1])] if lead[1] else data[start:]
    return data


def why_no_mail(data: bytes) -> str:
    """What a file that begins so is instead, or "" if it is mail."""
    if _BEGINS_WITH_HEADER.match(data, 0, WHOLE_HEADER_BYTES):
        return ""
    for start, what in _NOT_MAIL.items():
        if data.startswith(start):
            return what
    if b"\0" in data[:1024]:
        return "binary, such as an image, an index or an archive"
    return NO_HEADER if data.strip() else "empty"


def mbox_start(data: bytes | mmap) -> int | None:
    """Where its first message begins, if it is an mbox."""
    if _MMDF_ENTRY.match(data):
        return 0
    lead = _LEAD.match(data)
    return lead.end() if lead and _FIRST_FROM_LINE.match(data, lead.end()) else None


def mbox_spans(data: bytes | mmap, start: int) -> list[tuple[int, int]]:
    """A blank line before the next message is no part of a message."""
    if _MMDF_ENTRY.match(data):
        return [entry.span(1) for entry in _MMDF_ENTRY.finditer(data)]
    found = [(it.start() + 1, it.start(1)) for it in _LATER_FROM_LINE.finditer(data, start)]
    ends = [end - _blank_before(data, end) for end in (*(end for end, _ in found), len(data))]
    return list(zip((start, *(start for _, start in found)), ends, strict=True))


def is_gone(data: bytes | mmap, start: int) -> bool:
    """Whether an mbox's entry is a deleted message, or an IMAP server's own data."""
    return bool(_GONE.match(data, start))


def unescaped(entry: bytes) -> bytes:
    return _ESCAPED_FROM.sub(rb"\n\1", entry)


def _decompressed(file: IO[bytes]) -> Iterator[bytes]:
    start = file.read(8)
    file.seek(0)
    name = next((name for magic, name in _COMPRESSED.items() if start.startswith(magic)), None)
    if not name:
        yield from iter(lambda: file.read(_CHUNK_BYTES), b"")
        return
    library = importlib.import_module(f"compression.{name}")
    try:
        with library.open(file, "rb") as stream:
            yield from iter(lambda: stream.read(_CHUNK_BYTES), b"")
    except Exception as error:  # Each library has errors of its own.
        raise DamagedFileError(f"compressed, but damaged or cut short ({error})") from error


def _has_doubled_cr(start: bytes) -> bool:
    """As when a file with CRLF is written once more in text mode."""
    return start.endswith(b"\r\r\n", 0, start.find(b"\n") + 1)


def _blank_before(data: bytes | mmap, at: int) -> int:
    before = data[max(0, at - 3) : at]
    return 2 if before == b"\n\r\n" else int(before.endswith(b"\n\n"))
