"""How a message is known again. Delivery adds fields, so only those that the sender wrote are covered."""

from spamd.mail.digests import UNSTABLE, digest
from spamd.mail.message import Message


def identity(message: Message) -> bytes:
    """Equal for one message in every mailbox and folder."""
    return digest(message.body_digest, *_fields(message, b"message-id", b"date", b"from", b"subject"))


def content_digest(message: Message) -> bytes:
    """Equal for exact copies, even those sent anew: the same sender, addressee, subject and body."""
    subject = message.subject.encode(errors="replace")
    return digest(message.body_digest, subject, *_fields(message, b"from", b"to"))


def delivery(message: Message) -> bytes:
    """Equal for the files of one delivery, however they were moved; different if it is delivered again."""
    return digest(identity(message), *_fields(message, b"received", b"x-spam-status", b"x-3lm-status"))


def _fields(message: Message, *names: bytes) -> list[bytes]:
    return [message.first.get(name, b"").translate(None, UNSTABLE) for name in names]
