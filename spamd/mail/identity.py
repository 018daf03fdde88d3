"""How a message is known again. Delivery adds fields, so only those that the sender wrote are covered."""

import re

from spamd.mail.digests import UNSTABLE, digest
from spamd.mail.message import Message

_TEXT_BYTES = 4096
_STAMP = re.compile(rb"stamp=[sh]\.[0-9a-f]+\.([0-9a-f]{16})")
_TAG = re.compile(rb"\stag=(\d{1,4})\s+stamp=")


def identity(message: Message) -> bytes:
    """Equal for one message in every mailbox and folder."""
    *others, subject = _fields(message, b"message-id", b"date", b"from", b"subject")
    return digest(message.body_digest, *others, subject[_tag_length(message) :])


def note_tag(message: Message, tag: str) -> str:
    """What to write in front of the stamp, so that the identity stays as it is when the subject is tagged."""
    added, length = tag.encode(), _tag_length(message)
    if added and not message.first.get(b"subject", b"").startswith(added):
        length += len(added.translate(None, UNSTABLE))
    return f"tag={length} " if length else ""


def delivery(message: Message) -> bytes:
    """Equal for the files of one delivery, however they were moved; different if it is delivered again."""
    return digest(identity(message), *_fields(message, b"received", b"x-spam-status", b"x-3lm-status"))


def trace(received: bytes) -> bytes:
    """Stands for a Received field, however it is folded."""
    return digest(received.translate(None, UNSTABLE))[:8]


def fingerprint(message: Message, verdict_id: str = "", received: bytes = b"") -> bytes:
    """Like `delivery`, but equal even after a client has stored its own rendering of the message.

    That can have other boundaries and encodings, and more fields. Our stamp tells one delivery from another;
    without it the topmost Received and the Message-ID do. The text counts, so copying those is not enough.
    `verdict_id`, or the trace `received`, stands in for the field that a client has dropped.
    """
    status = b" ".join(_fields(message, b"x-spam-status", b"x-3lm-status"))
    ids = [verdict_id.encode()] if verdict_id else _STAMP.findall(status)
    first = next((part for part in message.structure.parts if part.shown and not part.is_blank), None)
    text = (first and first.decoded(4 * _TEXT_BYTES)) or b""
    said = "".join(f"{message.sender}\0{message.subject}".split()).encode(errors="replace")
    marks = ids or [received or trace(message.first.get(b"received", b"")), *_fields(message, b"message-id")]
    return digest(said, text.translate(None, UNSTABLE)[:_TEXT_BYTES], *marks)[:8]


def _tag_length(message: Message) -> int:
    found = _TAG.search(message.first.get(b"x-spam-status", b""))
    return int(found[1]) if found else 0


def _fields(message: Message, *names: bytes) -> list[bytes]:
    return [message.first.get(name, b"").translate(None, UNSTABLE) for name in names]
