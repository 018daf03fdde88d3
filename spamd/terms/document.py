"""A message as the filter has read it."""

from spamd.mail.digests import digest
from spamd.mail.identity import content_digest, identity
from spamd.mail.lazy import lazy
from spamd.mail.message import Message
from spamd.terms.channels import Terms


class Document:
    def __init__(self, message: Message, terms: Terms, extra: tuple[str, ...] = ()) -> None:
        self.message = message
        self.terms = terms
        self.extra = extra
        """The terms that plugins added, as text."""

    @lazy
    def identity(self) -> bytes:
        return identity(self.message)

    @lazy
    def sender(self) -> bytes:
        """Stands for the From address; empty if there is none."""
        address = self.message.sender
        return digest(address.encode())[:8] if address else b""

    @lazy
    def content(self) -> bytes:
        """Equal for exact copies, even those sent anew."""
        return content_digest(self.message)
