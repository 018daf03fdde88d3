"""The interface for plugins: all that a plugin imports from spamd.

A plugin is a subclass of `Plugin` that overrides the hooks it needs. It is registered in the entry point
group `spamd.plugins`, and is on while the settings have a table `[plugins.NAME]`.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar, NamedTuple

from msgspec import Meta, Struct

from spamd import troubles
from spamd.envelope import Envelope, Findings, Proof
from spamd.errors import SpamdError
from spamd.lesson import Kind, Lesson
from spamd.mail import domains, listings
from spamd.mail.confusables import TO_LATIN, TWINS_TO_LATIN
from spamd.mail.cutting import in_pieces, with_crlf
from spamd.mail.listings import ListEntry
from spamd.mail.message import Message
from spamd.mail.received import Networks, Origin, Perimeter, network_of
from spamd.mail.splice import values_named
from spamd.settings.dns import Dns
from spamd.settings.tables import Table
from spamd.verdict import Verdict

__all__ = [
    "TO_LATIN",
    "TWINS_TO_LATIN",
    "Adjustment",
    "Case",
    "Decision",
    "Dns",
    "Envelope",
    "Findings",
    "Kind",
    "Lesson",
    "ListEntry",
    "Message",
    "Meta",
    "Networks",
    "Origin",
    "Perimeter",
    "Plugin",
    "Points",
    "Proof",
    "Site",
    "SpamdError",
    "Table",
    "Verdict",
    "domains",
    "in_pieces",
    "listings",
    "network_of",
    "troubles",
    "values_named",
    "with_crlf",
]


class Points(Struct, frozen=True):
    """Adds to the score: more is more like spam."""

    reason: str
    points: float

    def __post_init__(self) -> None:
        if not math.isfinite(self.points):
            raise ValueError(f"{self.points} is no number of points")


class Decision(Struct, frozen=True):
    """Settles the verdict, whatever the score. Of two that disagree, the one for ham stands."""

    reason: str
    spam: bool
    explicit: bool = False
    """A person asked for this, so it outranks decisions that were inferred."""


Adjustment = Points | Decision


class Case(NamedTuple):
    """One message, being judged for one user."""

    message: Message
    user: str | None
    """None where one verdict must serve several users."""
    verdict: Verdict
    """The model's, before any plugin."""
    sender_proven: Callable[[], bool]
    """Whether some plugin finds the From address genuine. Anyone can write any address there."""
    noted: Callable[[str], bool]
    """Whether some plugin took this note from the user's sent mail."""


class Site(NamedTuple):
    user_for: Callable[[str], str | None]
    """The user that a name or address stands for. None if it names nobody, or the site has no such tree."""
    proves_senders: bool
    """Whether any plugin that is on can prove a sender."""
    perimeter: Perimeter = Perimeter()
    """Its `origin(message)` says where a message entered the site."""
    own_domains: Callable[[Message, str | None], domains.DomainSet] = lambda message, user: domains.DomainSet(
        ()
    )
    """The site's domains, for a message and its user."""
    came_by: Callable[[Message, Sequence[str]], bool] = lambda message, routes: False
    """Whether a message came from one of these networks, or is proven to have passed one of these domains."""
    listings: Callable[[], Sequence[ListEntry]] = tuple
    """The allow and block entries in the state. It is the same object until they change."""
    dns: Dns = Dns()


class Plugin[T: Table]:
    """Hooks may be called from several threads at once. Only `check` and `consult` may wait for anything."""

    table: ClassVar[type[Table]] = Table
    """The type of the plugin's table in the settings."""
    deadline: float = 2.0
    """Seconds after which a message goes on without the answer of `check` or `consult`."""
    eager: ClassVar[bool] = False
    """If so, those two begin in the caller's thread, where they may not wait or use an event loop. They go on
    in the plugins' loop after `await asyncio.sleep(0)`. That saves time if answers are mostly cached."""

    def __init__(self, settings: T, site: Site) -> None:
        """Raise `SpamdError` to refuse the settings."""
        self.settings = settings

    async def check(self, message: Message, envelope: Envelope) -> Findings | None:
        """Look into a delivery, once, before its terms are cut. Other hooks see `message.findings`."""
        return None

    def terms(self, message: Message) -> Iterable[str]:
        """Terms for the model, which learns what they are worth. Give the same ones every time."""
        return ()

    def adjust(self, case: Case) -> Adjustment | Sequence[Adjustment] | None:
        return None

    async def consult(self, case: Case) -> Adjustment | Sequence[Adjustment] | None:
        """Like `adjust`, but may wait. It runs on an event loop that only plugins use."""
        return None

    def proof(self, message: Message) -> Proof | None:
        """What SPF, DKIM and DMARC say of the message, for the model and for other plugins."""
        return None

    def proves_sender(self, message: Message) -> bool:
        """Whether the message is known to come from the domain of its From address."""
        return False

    def notes(self, sent: Message) -> Iterable[str]:
        """What to remember of a user's own mail, for `Case.noted`.

        A note that is an address is dropped when the user drags mail from that address to Junk.
        """
        return ()

    def ham_notes(self, message: Message) -> Iterable[str]:
        """What to remember, for `Case.noted`, of mail that a user has read, rescued or trained as ham."""
        return ()

    def on_verdict(self, message: Message, user: str | None, verdict: Verdict) -> None:
        """Told of the final verdict on mail that arrives."""

    def on_lesson(self, lesson: Lesson) -> None:
        """Told by the process that commits the lesson. One that is told twice has the same `key`."""
