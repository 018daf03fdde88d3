"""Digests by which a message is known again, after servers and clients have changed its bytes.

Delivery changes line ends, folds long lines, turns NUL into 0x80 and adds trace fields, so digests leave
out white space and those two bytes, and cover only the fields that the sender wrote.
"""

from xxhash import xxh3_128_digest

from spamd.mail.message import Message

IDENTITY_BYTES = 1024 * 1024
"""The digests of a message cut off here are those of the whole."""

_BODY_BYTES = 16 * 1024
_UNSTABLE = b" \t\r\n\x0b\x0c\x00\x80"


def digest(*pieces: bytes) -> bytes:
    """16 bytes that stand for the pieces, the same in every process and on every platform."""
    return xxh3_128_digest(b"\0".join(pieces))


def body_digest(message: Message) -> bytes:
    """The start of the body alone, which outlasts a subject tag and the fields that Postfix adds."""
    if message.body_digest is None:
        start, size = message.body_start, 2 * _BODY_BYTES
        body = message.raw[start : start + size].translate(None, _UNSTABLE)
        if len(body) < _BODY_BYTES and len(message.raw) > start + size:
            body = message.raw[start : start + IDENTITY_BYTES // 4].translate(None, _UNSTABLE)
        message.body_digest = digest(body[:_BODY_BYTES])
    return message.body_digest


def identity(message: Message) -> bytes:
    """Equal for one message in every mailbox and folder."""
    return digest(body_digest(message), *_fields(message, b"message-id", b"date", b"from", b"subject"))


def content_digest(message: Message) -> bytes:
    """Equal for exact copies, even those sent anew: the same sender, addressee, subject and body."""
    subject = message.subject.encode(errors="replace")
    return digest(body_digest(message), subject, *_fields(message, b"from", b"to"))


def delivery(message: Message) -> bytes:
    """Equal for the files of one delivery, however they were moved; different if it is delivered again."""
    return digest(identity(message), *_fields(message, b"received", b"x-spam-status", b"x-3lm-status"))


def _fields(message: Message, *names: bytes) -> list[bytes]:
    return [message.first.get(name, b"").translate(None, _UNSTABLE) for name in names]
