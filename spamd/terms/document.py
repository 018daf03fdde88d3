"""A message as the filter has read it."""

from typing import Any

from spamd.mail.digests import digest
from spamd.mail.identity import content_digest, identity
from spamd.mail.lazy import lazy
from spamd.mail.message import Message
from spamd.mail.printable import printable
from spamd.terms.channels import Terms

_FACTS = ("extra", "ham_notes", "subject", "identity", "sender", "content")


class Document:
    def __init__(
        self, message: Message, terms: Terms, extra: tuple[str, ...] = (), ham_notes: tuple[str, ...] = ()
    ) -> None:
        self.message = message
        self.terms = terms
        self.extra = extra
        """The terms that plugins added, as text."""
        self.ham_notes = ham_notes
        """What plugins would note of it, were it ham."""

    def facts(self) -> dict[str, Any]:
        """Every attribute but the message and its terms, as plain data that another process can take."""
        return {name: getattr(self, name) for name in _FACTS}

    @lazy
    def subject(self) -> str:
        return printable(self.message.subject, 200)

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
