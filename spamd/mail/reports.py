"""Reports: messages that people send only to pass on another, as an attachment."""

from spamd.mail.message import Message
from spamd.mail.mime import MAX_BODY_BYTES


def attached_messages(message: Message) -> list[Message]:
    """Those that it forwards, but not those within them."""
    raws = [part.decoded(MAX_BODY_BYTES) for part in message.structure.messages]
    return [Message(raw) for raw in raws if raw and not raw.isspace()]


def is_report(message: Message) -> bool:
    """A bounce has an attached message too, but is itself the unwanted mail."""
    if not message.structure.messages:
        return False
    return not (
        message.first.get(b"return-path", b"").strip() == b"<>"
        or message.sender.startswith(("mailer-daemon@", "postmaster@"))
        or any(part.type.endswith("delivery-status") for part in message.structure.parts)
    )
