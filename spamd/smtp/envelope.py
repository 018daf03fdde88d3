"""The envelope, kept as the client wrote it, and what a route does with it.

A reply is one line of SMTP without its line end. Failures are replies too, so each is plainly 4xx or 5xx.
"""

import re
from typing import Protocol

from msgspec import Struct

from spamd.mail.splice import Spliced

Reply = str

ONE_AT_A_TIME = "452 4.5.3 Send this recipient in another transaction"

# Before the queue, Postfix passes on the client's own line, in which the brackets may be missing.
_PATH = re.compile(
    r'(FROM|TO) *+: *+(?:<((?>[^>"]++|"(?>[^"\\]++|\\.)*+")*+)>|([^ <>]++))( .*)?', re.IGNORECASE | re.ASCII
)
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


class Path(Struct, frozen=True):
    address: str
    """Without its brackets; empty for the null sender."""
    parameters: list[str]


class Recipient(Struct, frozen=True):
    path: Path
    user: str | None


class Origin(Struct, frozen=True):
    sender: Path
    xforward: list[list[str]]
    """The attributes of each XFORWARD command."""
    one_reply: bool
    """The client speaks SMTP, so one reply must be true of every recipient."""


class Transfer(Protocol):
    """One transaction's way onward."""

    async def add(self, recipient: Recipient, last: bool = False) -> Reply:
        """Whether mail for this recipient will be taken. `last` says that DATA is known to follow."""

    async def send(self, recipients: list[Recipient], message: Spliced, junk: bool) -> list[Reply]:
        """Send one version of the message to some of those added. 2xx means that it is safe."""

    def close(self) -> None:
        """Abandon whatever has not been sent."""


class Route(Protocol):
    def begin(self, origin: Origin) -> Transfer: ...

    async def takes_dsn(self) -> bool:
        """Whether the duty to send delivery notifications can be handed on."""

    def close(self) -> None:
        """Let go of what is kept between transactions. Open ones may still finish."""


def parse_path(keyword: str, argument: str | None) -> Path | None:
    """The argument of MAIL (`keyword` FROM) or of RCPT (TO); None if it is malformed."""
    found = _PATH.fullmatch(argument) if argument and not has_control(argument) else None
    if not found:
        return None
    given, bracketed, bare, parameters = found.groups("")
    return Path(bracketed or bare, parameters.split()) if given.upper() == keyword else None


def has_control(text: str) -> bool:
    return _CONTROL.search(text) is not None


def name_of(parameter: str) -> str:
    return parameter.partition("=")[0].upper()
