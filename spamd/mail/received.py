"""Where a message entered the site: from the envelope, or the Received fields (RFC 5321 4.4).

Anyone can write a Received field. So they are read from the top, and only until one names a client that is
none of the site's hosts. That one is the border: all below it is the sender's own text.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from itertools import chain, islice, pairwise
from weakref import WeakKeyDictionary

from msgspec import Struct

from spamd.mail.message import Message

_MOST_HOPS = 50
_MOST_BYTES = 2000
_COMMENT = re.compile(r"\(((?>[^()]++|\([^()]*+\))*+)\)")
_FROM = re.compile(r"from\s+([^\s()]*+)((?>\s*+\((?>[^()]++|\([^()]*+\))*+\)){0,2})")
_CLIENTS_WORDS = re.compile(r"(?:^|\s)(?:(?:helo|ehlo)[= ]([^\s)]*)|ident=).*", re.DOTALL)
_LITERAL = re.compile(r"\[(?:ipv6:)?([0-9a-f:.]+)\]")
_LOGIN = re.compile(r"(?:e|utf8)smtps?a")
_LOCAL = re.compile(r"from userid \d|^\(from \S+@localhost\)")
_ENVELOPE_FROM = re.compile(r"\(envelope-from\s+<?([^\s<>()]*)")
_WITH_OWN_RECEIVED = ("smtp", "lmtp")
"""On these ways in, a mail server that names its client has already written its Received field."""

Address = IPv4Address | IPv6Address


class Networks:
    def __init__(self, written: Iterable[str]) -> None:
        networks = (ip_network(it.strip(), strict=False) for it in written)
        self._ranges = [(it.version, int(it[0]), int(it[-1])) for it in networks]

    def __bool__(self) -> bool:
        return bool(self._ranges)

    def __contains__(self, client: str) -> bool:
        if not self._ranges or (found := address(client)) is None:
            return False
        version, number = found.version, int(found)
        return any(low <= number <= high and kind == version for kind, low, high in self._ranges)


_PRIVATE = Networks(
    ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7", "fe80::/10"]
)


class Hop(Struct, frozen=True):
    """One Received field."""

    place: int
    """Its index in `Message.fields`; -1 if the mail server has yet to write it."""
    client: str = ""
    helo: str = ""
    by: str = ""
    protocol: str = ""
    queue_id: str = ""
    text: str = ""

    @property
    def is_private(self) -> bool:
        """Whether the client is an unlisted relay or a NAT, whose address says nothing of the sender."""
        return self.client in _PRIVATE


class Origin(Struct, frozen=True):
    border: Hop | None
    """Where it came in from outside, or from a login. None if no hop says."""
    ours: bool
    """It came from a login, or from one of the site's own hosts."""
    mail_from: str | None
    inside: tuple[Hop, ...] = ()
    """The hops above the border."""
    unconfirmed: tuple[Hop, ...] = ()
    """Those of them that were passed only because of the name that their client gave."""

    @property
    def client(self) -> str:
        return self.border.client if self.border else ""

    @property
    def outside_client(self) -> str:
        """The client, if it is a stranger's host on the internet."""
        return "" if self.ours or self.client in _PRIVATE else self.client

    @property
    def reversed(self) -> str:
        """The client's address as DNS lists spell it (RFC 5782 2.1 and 2.4)."""
        return found.reverse_pointer.rsplit(".", 2)[0] if (found := address(self.client)) else ""


class Perimeter:
    """The site's hosts: `own` ones write its mail, and `relays` pass on that of others."""

    def __init__(self, own: Iterable[str] = (), relays: Iterable[str] = ()) -> None:
        self._own = Networks(["127.0.0.1", "::1", *own])
        self._relays = Networks(relays)
        self._origins: WeakKeyDictionary[Message, tuple[object, Origin]] = WeakKeyDictionary()

    def origin(self, message: Message, names: Collection[str] = ()) -> Origin:
        """Where no relays are listed, a hop between two hosts with these `names` is taken as inside."""
        asked, found = self._origins.get(message, (None, None))
        if found is None or asked != (message.envelope, names):
            found = self._trace(message, names)
            self._origins[message] = (message.envelope, names), found
        return found

    def _trace(self, message: Message, names: Collection[str]) -> Origin:
        inside: list[Hop] = []
        unconfirmed: list[Hop] = []
        border, ours, fetched = None, False, False
        for hop, below in pairwise(chain(self._hops(message), [Hop(0)])):
            if hop.protocol.startswith(("pop", "imap")):
                ours, fetched = False, True
            elif hop.protocol.startswith(("lmtp", "utf8lmtp")) or hop.client in self._relays:
                ours = False
            elif _LOGIN.fullmatch(hop.protocol) or (ours and hop.protocol.startswith("http")):
                border, ours = hop, True
                break
            elif hop.client in self._own or hop.protocol.startswith("local") or _LOCAL.search(hop.text):
                ours = True
            elif below.by in names and not self._relays and _is_between(hop, below, names):
                ours = False
                unconfirmed.append(hop)
            elif hop.client or hop.text.startswith("from"):
                border, ours = hop, False
                break
            inside.append(hop)
        mail_from = _mail_from(message, border, inside)
        return Origin(border, ours and not fetched, mail_from, tuple(inside), tuple(unconfirmed))

    def _hops(self, message: Message) -> Iterator[Hop]:
        fields = ((n, value) for n, (name, value) in enumerate(message.fields) if name == b"received")
        hops = (_hop(*field) for field in islice(fields, _MOST_HOPS))
        envelope = message.envelope
        # The milter's topmost field is a stand-in for the one that the mail server hides from it.
        stand_in = next(hops, None) if envelope and envelope.way == "milter" else None
        if not envelope or not (envelope.client or envelope.login):
            return hops
        client, protocol = _spelt(envelope.client), "esmtpa" if envelope.login else ""
        place, by = (stand_in.place, stand_in.by) if stand_in else (-1, "")
        told = Hop(place, client, envelope.helo.lower(), by, protocol, envelope.queue_id.lower(), "from")
        if envelope.way in _WITH_OWN_RECEIVED and client and not envelope.login:
            written = list(hops)
            top = next((hop for hop in written if hop.client and hop.client not in self._own), None)
            return iter(written if top and top.client == client else [told, *written])
        return chain([told], hops)


@lru_cache(maxsize=1024)
def address(text: str) -> Address | None:
    """An IP address, as mail servers write it."""
    try:
        found = ip_address(text.strip("[]").lower().removeprefix("ipv6:"))
    except ValueError:
        return None
    return getattr(found, "ipv4_mapped", None) or found


@lru_cache(maxsize=1024)
def network_of(client: str) -> str:
    """Its neighbourhood, where a sender's other servers usually are. "" for a private or unknown client."""
    found = address(client)
    if found is None or client in _PRIVATE:
        return ""
    return str(ip_network((found, 24 if found.version == 4 else 64), strict=False))


@lru_cache(maxsize=1024)
def _spelt(text: str) -> str:
    return str(address(text) or "")


def _is_between(hop: Hop, below: Hop, names: Collection[str]) -> bool:
    return hop.by != below.by and (hop.is_private or (hop.by in names and hop.helo == below.by))


def _hop(place: int, value: bytes) -> Hop:
    text = value[:_MOST_BYTES].decode("ascii", "replace").lower().strip()
    client, helo = _client(*found.groups()) if (found := _FROM.match(text)) else ("", "")
    words = _COMMENT.sub(" ", text[found.end() if found else 0 :]).partition(";")[0].split()
    words = words[: words.index("for")] if "for" in words else words
    clauses = dict(pairwise(words)) if words.count("by") == 1 else {}
    by, protocol, queue_id = (clauses.get(name, "") for name in ("by", "with", "id"))
    return Hop(place, client, helo, by.rstrip("."), protocol, queue_id, text)


def _client(name: str, comments: str) -> tuple[str, str]:
    """The address that the server saw, and the client's greeting, which may look like an address too."""
    helo, candidates = name, []
    for comment in _COMMENT.findall(comments):
        if said := _CLIENTS_WORDS.search(comment):  # Exim and qmail put the greeting here.
            helo, comment = said[1] or helo, comment[: said.start()]
        candidates += _LITERAL.findall(comment)[-1:] or [comment.strip()[:60]]
    candidates += _LITERAL.findall(name)[:1] or [name[:60]]
    return next(filter(None, map(_spelt, candidates)), ""), helo.rstrip(".")


def _mail_from(message: Message, border: Hop | None, inside: list[Hop]) -> str | None:
    if message.envelope and message.envelope.mail_from is not None:
        return message.envelope.mail_from
    for name, value in islice(message.fields, max(border.place, 0) if border else None):
        if name in (b"return-path", b"x-envelope-from"):
            return value[:_MOST_BYTES].decode(errors="replace").strip().strip("<>")
    hops = [*inside, border] if border else inside
    return next((found[1] for hop in hops if (found := _ENVELOPE_FROM.search(hop.text))), None)
