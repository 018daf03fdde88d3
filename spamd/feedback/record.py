"""What is remembered about one delivery of a message to one mailbox, and about that mailbox's user.

Times here are seconds of watching, not of the calendar: downtime or a clock jump settles nothing.
"""

from msgspec import Struct

from spamd.lesson import Kind


class Record(Struct, frozen=True):
    judged_spam: bool | None = None
    """The verdict on arrival, or None if there was none."""
    junked: bool | None = None
    """Whether it last stood in Junk or in a good folder; None until it is seen in either."""
    since: float = 0.0
    """When it came to stand there."""
    returned: float | None = None
    """When a copy of a junked message arrived in a good folder."""
    taught: Kind | None = None
    """The weightiest lesson given since it came to stand where it does."""
    failures: int = 0
    """How often in a row it could not be read for the lesson that is due."""
    said: bool | None = None
    """Whether it is spam by a keyword or an answer, if there has been one since it was last moved."""
    opened: bool = False
    """It has been read or marked in Junk."""
    rescuer: str = ""
    """The user who moved it here from their own Junk folder, if this is a mailbox that they share."""
    other: bool | None = None
    """In observe mode, the verdict of the filter that is in use."""

    @property
    def filed_as_spam(self) -> bool:
        """Whether a filter is why it would be in Junk."""
        return bool(self.judged_spam or self.other)


class Habits(Struct, frozen=True):
    corrected: float | None = None
    """When the user last made a correction."""
    visited_junk: float | None = None
    """When the user last read or rescued something in Junk."""
