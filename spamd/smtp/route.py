"""The envelope, kept as the client wrote it, and what a route does with it.

A reply is one line of SMTP without its line end. Failures are replies too, so each is plainly 4xx or 5xx.
"""

import re
from collections.abc import Callable, Iterable
from typing import Protocol
from urllib.parse import unquote

from msgspec import Struct

from spamd.envelope import Envelope
from spamd.filter.actions import Action
from spamd.network.listener import client_address

Reply = str
Answer = Callable[[Reply], None]

ONE_AT_A_TIME = "452 4.5.3 Send this recipient in another transaction"

# Before the queue, Postfix passes on the client's own line, in which the brackets may be missing.
_PATH = re.compile(
    r'(FROM|TO) *+: *+(?:<((?>[^>"]++|"(?>[^"\\]++|\\.)*+")*+)>|([^ <>]++))( .*)?', re.IGNORECASE | re.ASCII
)
_UNKNOWN = ("[UNAVAILABLE]", "[TEMPUNAVAIL]", "<>")
_ENHANCED = re.compile(r"3|\d\d\d \d\.\d{1,3}\.\d{1,3}(?: |$)")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


class MailPath(Struct, frozen=True):
    address: str
    """Without its brackets; empty for the null sender."""
    parameters: list[str]

    @property
    def text(self) -> str:
        """The address, without bytes that are not UTF-8."""
        return _text(self.address)


class RcptTo(Struct, frozen=True):
    path: MailPath
    user: str | None


class MailFrom(Struct, frozen=True):
    sender: MailPath
    xforward: list[list[str]]
    """The attributes of each XFORWARD command."""
    one_reply: bool
    """The client speaks SMTP, so one reply must be true of every recipient."""
    helo: str
    peer: str
    """The IP address of the mail server that spoke to us; empty on a Unix socket."""

    def envelope(self, recipients: list[RcptTo]) -> Envelope:
        """Our peer is the mail server, so only XFORWARD tells of the client."""
        told = _decoded(each for command in self.xforward for each in command)
        # Postfix sends XFORWARD, and no login. Before its queue, AUTH= is whatever a stranger wrote.
        login = "" if self.xforward else _decoded(self.sender.parameters).get("AUTH", "")
        return Envelope(
            "smtp" if self.one_reply else "lmtp",
            client_address(told.get("ADDR", "")),
            told.get("HELO", ""),
            self.sender.text,
            tuple(recipient.path.text for recipient in recipients),
            login,
            told.get("IDENT", ""),
        )


class Transfer(Protocol):
    """One transaction's way onward."""

    async def add(self, recipient: RcptTo, last: bool = False) -> Reply:
        """Whether mail for this recipient will be taken. `last` says that DATA is known to follow."""

    async def send(self, recipients: list[RcptTo], raw: bytes, action: Action, answer: Answer) -> None:
        """Send one version of the message to some of those added.

        `answer` gets a reply for each in turn, as soon as that is known. 2xx means that the message is safe.
        """

    def close(self) -> None:
        """Abandon whatever has not been sent."""


class Route(Protocol):
    def begin(self, origin: MailFrom) -> Transfer: ...

    async def takes_dsn(self) -> bool:
        """Whether the duty to send delivery notifications can be handed on."""

    def close(self) -> None:
        """Let go of what is kept between transactions. Open ones may still finish."""


def parse_path(keyword: str, argument: str | None) -> MailPath | None:
    """The argument of MAIL (`keyword` FROM) or of RCPT (TO); None if it is malformed."""
    found = _PATH.fullmatch(argument) if argument and not has_control(argument) else None
    if not found:
        return None
    given, bracketed, bare, parameters = found.groups("")
    return MailPath(bracketed or bare, parameters.split()) if given.upper() == keyword else None


def enhanced(reply: Reply) -> Reply:
    """With an enhanced status code, which we promise for every reply (RFC 2034 4)."""
    return reply if _ENHANCED.match(reply) else f"{reply[:3]} {reply[0]}.0.0 {reply[4:]}".rstrip()


def has_control(text: str) -> bool:
    return _CONTROL.search(text) is not None


def name_of(parameter: str) -> str:
    return parameter.partition("=")[0].upper()


def _decoded(parameters: Iterable[str]) -> dict[str, str]:
    """The values by name. They are xtext (RFC 3461 4), which is percent-encoding with + for the %."""
    values = {}
    for parameter in parameters:
        value = unquote(_text(parameter).partition("=")[2].replace("%", "%25").replace("+", "%"))
        values[name_of(parameter)] = "" if value.upper() in _UNKNOWN else value
    return values


def _text(written: str) -> str:
    return written.encode("utf-8", "surrogateescape").decode("utf-8", "replace")
