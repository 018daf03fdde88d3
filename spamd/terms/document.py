"""A message as the filter has read it."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from spamd.mail.digests import BODY_BYTES, IDENTITY_BYTES, UNSTABLE, digest
from spamd.mail.identity import identity
from spamd.mail.message import Message
from spamd.mail.printable import printable
from spamd.terms.channels import Terms
from spamd.terms.origin import is_rewritten, origin
from spamd.terms.sources import Sources

_FACTS = (
    "extra",
    "ham_notes",
    "proven",
    "subject",
    "identity",
    "sender",
    "source",
    "origin",
    "content",
    "former_content",
)
_COPY_BYTES, _COPY_READ_BYTES = IDENTITY_BYTES // 2, IDENTITY_BYTES * 3 // 4


class Document:
    terms_with_recipient: Terms | None = None
    """Given only where `terms` leave out the recipient and the model still relies on that."""

    def __init__(
        self,
        message: Message,
        terms: Terms,
        sources: Sources,
        extra: tuple[str, ...],
        take_notes: Callable[[Message], tuple[str, ...]],
        proven: bool,
    ) -> None:
        self.message = message
        self.terms = terms
        self.sources = sources
        self.extra = extra
        """The terms that plugins added, as text."""
        self._take_notes = take_notes
        self.proven = proven and not is_rewritten(message)
        """Whether it is known to come from the domain in From."""

    def facts(self) -> dict[str, Any]:
        """All but the message, its terms and their sources, as plain data for another process."""
        return {name: getattr(self, name) for name in _FACTS}

    @cached_property
    def ham_notes(self) -> tuple[str, ...]:
        """What plugins would note of it, were it ham."""
        return self._take_notes(self.message)

    @cached_property
    def subject(self) -> str:
        return printable(self.message.subject, 200)

    @cached_property
    def identity(self) -> bytes:
        return identity(self.message)

    @cached_property
    def sender(self) -> bytes:
        """Stands for the From address; empty if there is none."""
        address = self.message.sender
        return digest(address.encode())[:8] if address else b""

    @cached_property
    def source(self) -> str:
        """The list that it came through, or else its sender."""
        return self.message.header("list-id") or self.message.sender

    @cached_property
    def origin(self) -> bytes:
        """Stands for the real sender, so that a forgery has another."""
        return digest(
            b"origin", origin(self.message, self.proven, self.sources.route).encode(errors="replace")
        )[:8]

    @cached_property
    def content(self) -> bytes:
        """Equal for exact copies, even those sent anew: the same sender, addressee, subject and body."""
        raw, start = self.message.raw, self.message.body_start
        if len(raw) - start <= BODY_BYTES:
            return self.former_content
        return self._copy_digest(
            digest(raw[start : start + _COPY_READ_BYTES].translate(None, UNSTABLE)[:_COPY_BYTES])
        )

    @cached_property
    def former_content(self) -> bytes:
        """The same as version 0.1.0 stored it, from only the start of the body."""
        return self._copy_digest(self.message.body_digest)

    def _copy_digest(self, body: bytes) -> bytes:
        message = self.message
        fields = (message.first.get(name, b"").translate(None, UNSTABLE) for name in (b"from", b"to"))
        return digest(body, message.subject.encode(errors="replace"), *fields)
