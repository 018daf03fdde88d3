"""Entries of the allow and block lists: how they are written, and which senders they cover."""

import re
from collections.abc import Iterator
from ipaddress import ip_network

from msgspec import Struct

from spamd.errors import SpamdError
from spamd.mail import domains
from spamd.mail.printable import printable

_DOMAIN = r"(?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}"
_ENTRY = re.compile(rf"(?:[^\s\x00-\x1f\x7f<>,@*]{{1,200}}@)?{_DOMAIN}")
_IN_BRACKETS = re.compile(r"[^<>]*<([^<>]+)>")
_WIDEST = {4: 16, 6: 32}
"""A route that takes in more of the internet than this would protect against nobody."""


class ListEntry(Struct, frozen=True):
    entry: str
    """An address, or a domain with those under it."""
    allow: bool
    user: str | None = None
    """None for the whole site."""
    route: str = ""
    """A network or a domain. An allowed sender's mail that comes by it needs no other proof."""
    time: float = 0.0


def parse_entry(written: str) -> str:
    """The one spelling of an address or a domain, however it was typed or pasted."""
    text = written.strip().lower()
    text = found[1] if (found := _IN_BRACKETS.fullmatch(text)) else text
    text = text.removeprefix("mailto:").removeprefix("*").lstrip("@.")
    entry = next(covering(text), "") if len(text) < 500 else ""
    if not _ENTRY.fullmatch(entry) or entry.rpartition(".")[2].isdigit():
        raise SpamdError(f'"{printable(written, 200)}" is neither an address nor a domain')
    return entry


def parse_route(written: str) -> str:
    """The one spelling of a network, or of the domain of a service that sends for others."""
    try:
        network = ip_network(written.strip(), strict=False)
    except ValueError:
        domain = domains.canonical(written.strip())
        if re.fullmatch(_DOMAIN, domain) and "." in domain and not domain.rpartition(".")[2].isdigit():
            return domain
        raise SpamdError(f'"{printable(written, 200)}" is neither a network nor a domain') from None
    if network.prefixlen < _WIDEST[network.version]:
        raise SpamdError(f'"{network}" is too wide: the widest network is /{_WIDEST[network.version]}')
    return str(network)


def covering(sender: str) -> Iterator[str]:
    """The entries that cover an address, the most exact first."""
    local, _, domain = sender.rpartition("@")
    domain = domains.canonical(domain)
    if local:
        yield f"{local}@{domain}"
    yield from domains.upward(domain)
