"""Undoing what wraps a part's bytes: base64, whole or broken, and an opaque S/MIME signature."""

import binascii
import re

_NOT_BASE64 = bytes(
    set(range(256)) - set(b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/")
)
_SPACE_IN_A_LINE = re.compile(rb" (?<=\S ) *+\S")
_MOST_PADDINGS = 100
_QUOTED = re.compile(rb"=3D|=\r?\n")
_BASE64_LINES = re.compile(rb"((?>^[A-Za-z0-9+/]{40,}+={0,2}\r?\n)++(?:[A-Za-z0-9+/]++={0,2}\r?$)?)", re.M)

# The object identifiers of RFC 5652, in BER.
_DATA, _SIGNED_DATA = (bytes.fromhex("06092a864886f70d0107") + last for last in (b"\1", b"\2"))
_OCTET_STRING, _CONSTRUCTED_STRING, _EXPLICIT = 0x04, 0x24, 0xA0
_MOST_CHUNKS = 10_000


def decode_base64(data: bytes) -> bytes:
    """What can be had from base64 that is badly padded, cut short or strewn with other bytes."""
    data = data.translate(None, _NOT_BASE64)
    return binascii.a2b_base64(data[: len(data) - (len(data) % 4 == 1)] + b"==")


def undo_base64(body: bytes) -> bytes | None:
    """None if the body holds words: it was never encoded, or a list has added its footer."""
    if not body.isascii() or (b" " in body and _SPACE_IN_A_LINE.search(body)):
        return None
    return b"".join(map(decode_base64, body.split(b"=", _MOST_PADDINGS)))


def undo_apparent(body: bytes) -> bytes:
    """A broken body, without the transfer encodings that it appears to have and without binary files."""
    pieces = _BASE64_LINES.split(body)
    pieces[::2] = [binascii.a2b_qp(text) if _QUOTED.search(text) else text for text in pieces[::2]]
    pieces[1::2] = [b"" if b"\0" in data else data for data in map(decode_base64, pieces[1::2])]
    return b"\n".join(pieces)


def signed_content(cms: bytes) -> bytes:
    """What is signed in a SignedData (RFC 5652 5.2), which may be cut short. The signature is not checked."""
    at = cms.find(_DATA, 0, 1024)
    if at < 0 or _SIGNED_DATA not in cms[:32]:
        return b""
    at += len(_DATA)
    chunks = []
    for _ in range(min(_MOST_CHUNKS, len(cms) // 16)):
        if len(cms) < at + 2 or cms[at] not in (_OCTET_STRING, _CONSTRUCTED_STRING, _EXPLICIT):
            break
        tag, size = cms[at : at + 2]
        at += 2
        if size & 0x80:
            size, at = int.from_bytes(cms[at : at + size - 0x80]), at + size - 0x80
        if tag == _OCTET_STRING:
            chunks.append(cms[at : at + size])
            at += size
        elif chunks and tag == _EXPLICIT:  # The certificates.
            break
    return b"".join(chunks)
