"""A lesson: one entry of the journal, and all that the model ever learns from."""

from enum import StrEnum

from msgspec import Struct

SITE = ""
"""The user of lessons that the administrator gives on behalf of everyone."""
VERSION = 2


class Kind(StrEnum):
    CORRECTION = "correction"
    """The user moved the message, or said outright what it is."""
    CONFIRMATION = "confirmation"
    """The user saw where the message was filed, and left it there."""
    PROVISIONAL = "provisional"
    """The message passed, and stayed while the user dragged other mail away."""
    TRAINING = "training"
    """Mail that was sorted beforehand: `spamd train`, and what the mailboxes held at the first start."""
    READING = "reading"
    """The user reads this sender. It moves no model; it keeps another user's correction personal."""
    SENT = "sent"
    """The user wrote this message. It moves no model; plugins take notes from it."""


class Lesson(Struct, frozen=True):
    key: bytes
    """Unique in the journal: a lesson that is committed twice counts once."""
    user: str
    kind: Kind
    spam: bool
    time: float
    identity: bytes
    """The message, whoever received it."""
    content: bytes
    """Equal for exact copies, even those sent anew."""
    sender: bytes
    terms: bytes
    """The packed terms. Empty where the model has nothing to learn from them."""
    personal: bool = False
    """Among several users, keep this lesson away from the shared model."""
    notes: bytes = b""
    """The packed notes that plugins took from sent mail, or from ham."""
    subject: str = ""
    """For showing the lesson to people."""
    origin: bytes = b""
    """The real sender. Empty in lessons of the first version."""
    proven: bool = False
    sample: bytes = b""
    """For ham, the signature of its text and header, which outlasts the terms."""
    version: int = 1
    """The form in which it was made. A field that is added later needs a default, for the earlier ones."""

    def agreement(self, margin: float) -> float:
        """How far a margin lies on this lesson's side; below 0 where it contradicts it."""
        return margin if self.spam else -margin
