"""Where a message entered the site: from the envelope, or the Received fields (RFC 5321 4.4).

Anyone can write a Received field. So they are read from the top, and only until one names a client that is
none of the site's hosts. That one is the border: all below it is the sender's own text.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from ipaddress import ip_address, ip_network
from itertools import chain, islice, pairwise, repeat
from socket import AF_INET, AF_INET6, inet_ntop, inet_pton

from msgspec import Struct
from msgspec.structs import replace

from spamd.mail.domains import registered
from spamd.mail.message import Message

_MOST_HOPS = 50
_MOST_BYTES = 2000
_COMMENT = re.compile(r"\(((?>[^()]++|\([^()]*+\))*+)\)")
_FROM = re.compile(r"from\s+([^\s()]*+)((?>\s*+\((?>[^()]++|\([^()]*+\))*+\)){0,2})")
_CLIENTS_WORDS = re.compile(r"(?:^|\s)(?:(?:helo|ehlo)[= ]([^\s)]*)|ident=).*", re.DOTALL)
_LITERAL = re.compile(r"\[(?:ipv6:)?([0-9a-f:.]+)\]")
_LOGIN = re.compile(r"(?:e|utf8)smtps?a")
_LOCAL = re.compile(r"by\s++\S++\s++\(\w++, from userid \d|\(from \S+@localhost\)")
_ENVELOPE_FROM = re.compile(r"\(envelope-from\s+<?([^\s<>()]*)")
_IPV4_IN_IPV6 = bytes(10) + b"\xff\xff"
_WITH_OWN_RECEIVED = ("smtp", "lmtp")
"""On these ways in, a mail server that names its client has already written its Received field."""


class Networks:
    def __init__(self, written: Iterable[str]) -> None:
        networks = (ip_network(it.strip(), strict=False) for it in written)
        self._ranges = [(it[0].packed, it[-1].packed) for it in networks]

    def __bool__(self) -> bool:
        return bool(self._ranges)

    def __contains__(self, client: str) -> bool:
        packed = _packed(client)
        for low, high in self._ranges:  # noqa: SIM110
            if low <= packed <= high and len(low) == len(packed):
                return True
        return False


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
    within_provider: bool = False
    """It seems to lead from one host of a mail provider to another."""

    @property
    def is_private(self) -> bool:
        return self.client in _PRIVATE

    @property
    def hides_sender(self) -> bool:
        """Whether the client is an unlisted relay or a NAT, whose address says nothing of the sender."""
        return self.within_provider or self.is_private


_NO_HOP = Hop(0)


class Origin(Struct, frozen=True):
    border: Hop | None
    """Where it came in from outside, or from a login. None if no hop says."""
    ours: bool
    """It came from a login, or from one of the site's own hosts."""
    mail_from: str | None
    unconfirmed: tuple[Hop, ...] = ()
    """The hops that were passed only because of the name that their client gave."""
    fetched: bool = False
    """It was fetched from a provider's mailbox, so the border is the provider's."""

    @property
    def client(self) -> str:
        return self.border.client if self.border else ""

    @property
    def outside_client(self) -> str:
        """The client, if it is a stranger's host on the internet."""
        return "" if self.ours or (self.border and self.border.hides_sender) else self.client

    @property
    def reversed(self) -> str:
        """The client's address as DNS lists spell it (RFC 5782 2.1 and 2.4)."""
        return ip_address(self.client).reverse_pointer.rsplit(".", 2)[0] if self.client else ""


class Perimeter:
    """The site's hosts: `own` ones write its mail, and `relays` pass on that of others."""

    def __init__(self, own: Iterable[str] = (), relays: Iterable[str] = ()) -> None:
        self._own = Networks(["127.0.0.1", "::1", *own])
        self._relays = Networks(relays)

    def origin(self, message: Message, names: Collection[str] = ()) -> Origin:
        """Where no relays are listed, a hop between two hosts with these `names` is taken as inside."""
        key = self, message.envelope, *names
        found: Origin | None = message.derived.get(key)
        if found is None:
            found = message.derived[key] = self._trace(message, names)
        return found

    def _trace(self, message: Message, names: Collection[str]) -> Origin:
        inside: list[Hop] = []
        unconfirmed: list[Hop] = []
        border, ours, fetched = None, False, False
        hops = self._hops(message)
        for hop, below in pairwise(chain(hops, [_NO_HOP])) if names else zip(hops, repeat(_NO_HOP)):
            if hop.protocol.startswith(("pop", "imap")):
                ours, fetched = False, True
            elif hop.protocol.startswith(("lmtp", "utf8lmtp")) or hop.client in self._relays:
                ours = False
            elif _LOGIN.fullmatch(hop.protocol) or (ours and hop.protocol.startswith("http")):
                border, ours = hop, True
                break
            elif hop.client in self._own or hop.protocol.startswith("local") or _LOCAL.match(hop.text):
                ours = True
            elif below.by in names and not self._relays and _is_between(hop, below, names):
                ours = False
                unconfirmed.append(hop)
            elif hop.client or hop.text.startswith("from"):
                # A user cannot list their provider's relays, so its name has to tell them.
                at_provider = fetched or (message.envelope is not None and message.envelope.way == "imap")
                within = at_provider and "." in hop.by and registered(hop.helo) == registered(hop.by)
                border, ours = replace(hop, within_provider=True) if within else hop, False
                break
            inside.append(hop)
        mail_from = _mail_from(message, border, inside)
        return Origin(border, ours and not fetched, mail_from, tuple(unconfirmed), fetched)

    def _hops(self, message: Message) -> Iterator[Hop]:
        fields = ((n, value) for n, (name, value) in enumerate(message.fields) if name == b"received")
        hops = (_hop(*field) for field in islice(fields, _MOST_HOPS))
        envelope = message.envelope
        # The milter's topmost field is a stand-in for the one that the mail server hides from it.
        stand_in = next(hops, None) if envelope and envelope.way == "milter" else None
        if not envelope or not (envelope.client or envelope.login):
            return hops
        client, protocol = _spelt(_packed(envelope.client)), "esmtpa" if envelope.login else ""
        place, by = (stand_in.place, stand_in.by) if stand_in else (-1, "")
        told = Hop(place, client, envelope.helo.lower(), by, protocol, envelope.queue_id.lower(), "from")
        if envelope.way in _WITH_OWN_RECEIVED and client and not envelope.login:
            written = list(hops)
            top = next((hop for hop in written if hop.client and hop.client not in self._own), None)
            return iter(written if top and top.client == client else [told, *written])
        return chain([told], hops)


def network_of(client: str) -> str:
    """Its neighbourhood, where a sender's other servers usually are. "" for a private or unknown client."""
    packed = _packed(client)
    if not packed or client in _PRIVATE:
        return ""
    return (
        f"{_spelt(packed[:3] + bytes(1))}/24" if len(packed) == 4 else f"{_spelt(packed[:8] + bytes(8))}/64"
    )


def _packed(text: str) -> bytes:
    """An IP address, or b"". `ipaddress` takes twenty times as long, and this is done for every message."""
    try:
        return inet_pton(AF_INET6 if ":" in text else AF_INET, text).removeprefix(_IPV4_IN_IPV6)
    except OSError, ValueError:
        return b""


def _spelt(packed: bytes) -> str:
    return inet_ntop(AF_INET if len(packed) == 4 else AF_INET6, packed) if packed else ""


def _is_between(hop: Hop, below: Hop, names: Collection[str]) -> bool:
    return hop.by != below.by and (hop.is_private or (hop.by in names and hop.helo == below.by))


def _hop(place: int, value: bytes) -> Hop:
    text = value[:_MOST_BYTES].decode("ascii", "replace").lower().strip()
    client, helo = _client(*found.groups()) if (found := _FROM.match(text)) else ("", "")
    words = _COMMENT.sub(" ", text[found.end() if found else 0 :]).partition(";")[0].split()
    if "for" in words:
        del words[words.index("for") :]
    if words.count("by") != 1:
        return Hop(place, client, helo, text=text)
    # The first of each counts, since the sender's address stands further on and may hold any words.
    after = (words := [*words, "", "with", "", "id", ""]).index
    by, protocol, queue_id = words[after("by") + 1], words[after("with") + 1], words[after("id") + 1]
    return Hop(place, client, helo, by.rstrip("."), protocol, queue_id, text)


@lru_cache(maxsize=256)
def _client(name: str, comments: str) -> tuple[str, str]:
    """The address that the server saw, and the client's greeting, which may look like an address too."""
    helo, candidates = name, []
    for comment in _COMMENT.findall(comments):
        if said := _CLIENTS_WORDS.search(comment):  # Exim and qmail put the greeting here.
            helo, comment = said[1] or helo, comment[: said.start()]
        candidates += _LITERAL.findall(comment)[-1:] or [comment.strip()[:60]]
    candidates += _LITERAL.findall(name)[:1] or [name[:60]]
    return _spelt(next(filter(None, map(_packed, candidates)), b"")), helo.rstrip(".")


def _mail_from(message: Message, border: Hop | None, inside: list[Hop]) -> str | None:
    if message.envelope and message.envelope.mail_from is not None:
        return message.envelope.mail_from
    for name, value in islice(message.fields, max(border.place, 0) if border else None):
        if name in (b"return-path", b"x-envelope-from"):
            return value[:_MOST_BYTES].decode(errors="replace").strip().strip("<>")
    hops = [*inside, border] if border else inside
    return next((found[1] for hop in hops if (found := _ENVELOPE_FROM.search(hop.text))), None)
