"""Domain names: their one spelling, who registered them (by the public suffix list), and their looks."""

import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache, cached_property, lru_cache

from publicsuffixlist import PublicSuffixList

from spamd.mail.confusables import TWINS_TO_LATIN

_LONGEST = 253
_CACHED = 2048
_SHORTEST_MISTYPED = 6
"""Among shorter names, one letter's difference is usual between strangers."""
_DIGITS_AS_LETTERS = str.maketrans("01i5", "olls")


def canonical(host: str) -> str:
    """As the DNS has it: in lower case, with xn-- labels and no final dot. If too long, only its end."""
    host = host[-_LONGEST - 1 :].lower().removesuffix(".")
    return host if host.isascii() else _encoded(host)


def readable(host: str) -> str:
    """As a reader is shown it, with xn-- labels in Unicode."""
    return ".".join(map(_decoded, host.split("."))) if "xn--" in host else host


def domain_of(address: str) -> str:
    """The canonical domain of a mail address, or "" if it has no @."""
    _, at, domain = address.rpartition("@")
    return canonical(domain) if at else ""


def registered(host: str) -> str:
    """The canonical domain that somebody registered: acme.me.uk for www.acme.me.uk.

    A public suffix, an IP address, or anything else that is under no such domain stands for itself.
    """
    return _registered(host[-_LONGEST - 1 :])


def suffix(host: str) -> str:
    """What follows the registered name: me.uk for www.acme.me.uk."""
    return registered(host).partition(".")[2]


def within(host: str, domain: str) -> bool:
    """Whether a canonical host is this domain, or is under it."""
    return host == domain or host.endswith("." + domain)


def upward(host: str) -> Iterator[str]:
    """A host, and then each domain above it."""
    while host:
        yield host
        host = host.partition(".")[2]


def shape(domain: str) -> str:
    """Equal for canonical domains that a reader would take for one another, as acme.test and acrne.test."""
    letters = readable(domain)
    if not letters.isascii():
        parts = unicodedata.normalize("NFKD", letters)
        letters = "".join(char for char in parts if not unicodedata.combining(char)).translate(TWINS_TO_LATIN)
    return letters.translate(_DIGITS_AS_LETTERS).replace("rn", "m").replace("vv", "w")


class DomainSet:
    """Canonical domains, each with those under it."""

    def __init__(self, domains: Iterable[str]) -> None:
        self._domains = frozenset(domains)

    def __bool__(self) -> bool:
        return bool(self._domains)

    def covers(self, host: str) -> bool:
        return bool(self._domains) and not self._domains.isdisjoint(upward(host))

    def imitated_by(self, host: str, mistyped: bool = True) -> bool:
        """Whether its registered domain is none of these, but reads like one, or like one `mistyped`."""
        # All looks end as their domain does, which rules out most strangers at little cost.
        if (
            host.isascii()
            and "xn--" not in host
            and _bare_shape(host.rpartition(".")[2]) not in self._endings
        ):
            return False
        domain = registered(host)
        if domain in self._registered or self._looks.isdisjoint(_looks(domain)):
            return False
        return mistyped or _bare_shape(domain) in map(_bare_shape, self._registered)

    @cached_property
    def _registered(self) -> frozenset[str]:
        return frozenset(map(registered, self._domains))

    @cached_property
    def _endings(self) -> frozenset[str]:
        return frozenset(_bare_shape(domain.rpartition(".")[2]) for domain in self._domains)

    @cached_property
    def _looks(self) -> frozenset[str]:
        return frozenset().union(*map(_looks, self._registered))


@lru_cache(maxsize=256)
def _bare_shape(label: str) -> str:
    return shape(label).replace("-", "")


@lru_cache(maxsize=1024)
def _looks(domain: str) -> tuple[str, ...]:
    """Two domains share one of these if they have one shape, or a letter is added, changed or moved."""
    name, _, ending = shape(domain).replace("-", "").partition(".")
    places = range(len(name)) if len(name) >= _SHORTEST_MISTYPED else ()
    shorter = (name[:n] + name[n + 1 :] for n in places)
    return tuple(f"{it}.{ending}" for it in (name, *shorter))


@lru_cache(maxsize=_CACHED)
def _registered(host: str) -> str:
    host = canonical(host)
    if host.rpartition(".")[2].isdigit() or ":" in host:
        return host
    name = _suffixes().privatesuffix(readable(host))
    return ".".join(host.split(".")[-name.count(".") - 1 :]) if name else host


@cache
def _suffixes() -> PublicSuffixList:
    # The list is in Unicode. Adding the xn-- form of each rule would take three times as long as reading it.
    return PublicSuffixList(accept_encoded_idn=False)


@lru_cache(maxsize=_CACHED)
def _encoded(host: str) -> str:
    import idna  # Slow to import, and seldom needed.

    try:
        host = idna.uts46_remap(host, std3_rules=False).removesuffix(".")  # As browsers map it.
    except UnicodeError:
        host = unicodedata.normalize("NFKC", host)
    labels = host[-_LONGEST:].split(".")
    return ".".join(it if it.isascii() else "xn--" + it[:63].encode("punycode").decode() for it in labels)


def _decoded(label: str) -> str:
    try:
        return label[4:63].encode().decode("punycode") if label.startswith("xn--") else label
    except UnicodeError:
        return label
