"""Bytes to text, reading charset labels as mail clients do."""

import binascii
import codecs
import encodings.aliases
import os
import re
from functools import lru_cache

from chardetng_py import EncodingDetector

from spamd.mail.encodings import decode_base64

MAX_FIELD_BYTES = 4096
"""A header field is read as text up to here."""

_GUESSING_BYTES = 512
_FAULTY_BYTES = 256 * 1024
"""Text with stray bytes is read up to here. Most codecs are slow over each, and block other threads."""
_LONGEST_LABEL = 50
_MOST_ENCODED_WORDS = 100

# Senders label text with the narrow charset and use the wide one (WHATWG Encoding, 4.2).
_WIDER = {
    "ascii": "",
    "iso8859-1": "cp1252",
    "iso8859-9": "cp1254",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "big5": "cp950",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
    "tis-620": "cp874",
    "iso8859-11": "cp874",
    "iso2022_jp": "iso2022_jp_ext",
}
_UNKNOWN_TO_PYTHON = {"windows-874": "cp874", "windows-31j": "cp932", "iso-8859-8-i": "iso8859-8"}
_NOT_CHARSETS = {"idna", "punycode", "undefined", "unicode-escape", "raw-unicode-escape"}
_CODECS = {*encodings.aliases.aliases, *(name.partition(".")[0] for name in os.listdir(*encodings.__path__))}
_ENCODED_WORD = re.compile(rb"=\?([^?\s*]++)[^?\s]*+\?([bBqQ])\?([^?]*+)\?=(?:\s+(?==\?))?")
_TELLING = bytes(c > 127 or c == 0x1B for c in range(256))


def decode(data: bytes, charset: str) -> str:
    """`data` as text. Stray bytes become U+FFFD; with no usable charset, one is guessed."""
    codec = _codec(charset[:_LONGEST_LABEL]) or _guess(data)
    try:
        text = data.decode(codec)
    except UnicodeDecodeError:
        text = (data if codec == "utf-8" else data[:_FAULTY_BYTES]).decode(codec, "replace")
    # UTF-7 alone can spell half a surrogate pair, which could never be encoded again.
    return text.encode(errors="replace").decode() if codec == "utf-7" else text


def decode_header(value: bytes, charset: str = "") -> str:
    """A field's value, unfolded and with RFC 2047 words decoded. `charset` serves for raw 8-bit text."""
    value = b" ".join(value[:MAX_FIELD_BYTES].split())
    if value.find(b"=?") < 0:
        return _decode_raw(value, charset)
    pieces = _ENCODED_WORD.split(value, _MOST_ENCODED_WORDS)
    text, pending = _decode_raw(pieces[0], charset), b""
    for at in range(1, len(pieces), 4):
        label, encoding, word, between = pieces[at : at + 4]
        pending += decode_base64(word) if encoding in b"bB" else binascii.a2b_qp(word, header=True)
        # Senders split a character over two words, so neighbours of one charset are decoded together.
        if between or pieces[at + 4 : at + 5] != [label]:
            text += decode(pending, label.decode("latin-1")) + _decode_raw(between, charset)
            pending = b""
    return text


def _decode_raw(data: bytes, charset: str) -> str:
    if data.find(b"\x1b$") >= 0:
        return decode(data, "")
    try:
        return data.decode()  # RFC 6532
    except UnicodeDecodeError:
        return decode(data, charset)


@lru_cache(maxsize=256)
def _codec(charset: str) -> str:
    label = charset.lower().removeprefix("x-")
    label = encodings.normalize_encoding(_UNKNOWN_TO_PYTHON.get(label, label)).replace(".", "_")
    if label not in _CODECS:  # Python remembers each name that it is asked for, even one that it lacks.
        return ""
    try:
        name = codecs.lookup(label).name
        b"a".decode(name, "replace")
    except LookupError, ValueError:
        return ""
    return "" if name in _NOT_CHARSETS else _WIDER.get(name, name)


def _guess(data: bytes) -> str:
    """As Firefox and Thunderbird do, from the first stretch that is not ASCII."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if data.isascii() and 0x1B not in data:
        return "ascii"
    start = max(0, data.translate(_TELLING).find(1) - 8)
    detector = EncodingDetector()
    detector.feed(data[start : start + _GUESSING_BYTES], last=False)
    return _codec(detector.guess(tld=None, allow_utf8=True)) or "cp1252"
