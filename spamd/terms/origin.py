"""Where a message really comes from. Anyone can write any address in From."""

import re
from collections.abc import Sequence
from functools import lru_cache

from spamd.mail.domains import domain_of, registered
from spamd.mail.message import Message
from spamd.terms.header import TO_A_MAILBOX

_MOST_HOPS, _HOP_BYTES = 12, 400
_BY = re.compile(rb"by(?<=\sby)\s")
_HOST_NAME = re.compile(rb"\((?:\S+@)?([\w-]+\.[\w.-]+)\s+\[")
# Exim puts the name that it has verified where other servers put the client's greeting.
_BY_EXIM = re.compile(rb"from\s+([\w-]+\.[\w.-]+)\s+\(\[[^<;]*\(Exim \d")
_NETWORK = re.compile(
    rb"[\[( ](?:(\d{1,3}\.\d{1,3})\.\d{1,3}\.\d{1,3}[\])\s]|(?:IPv6:)?([0-9a-f]{4}:[0-9a-f]*):)"
)
_PRIVATE = re.compile(rb"(?:0|10|127)\.|192\.168|172\.(?:1[6-9]|2\d|3[01])$|f[cde]")

_IN_MANY_COUNTRIES = frozenset({"gmx", "hotmail", "live", "outlook", "yahoo", "yandex"})
_COUNTRY = re.compile(r"(?:com?\.)?[a-z]{2}|com|net")
_PROVIDERS = """
126.com 163.com aol.com att.net bk.ru bluewin.ch btinternet.com comcast.net daum.net fastmail.com free.fr
freenet.de gmail.com googlemail.com icloud.com inbox.ru interia.pl laposte.net libero.it list.ru mac.com
mail.com mail.ru mailbox.org me.com msn.com naver.com o2.pl onet.pl orange.fr pm.me posteo.de proton.me
protonmail.com qq.com rambler.ru rediffmail.com seznam.cz sina.com t-online.de tuta.io tutanota.com ukr.net
uol.com.br verizon.net wanadoo.fr web.de wp.pl ymail.com zoho.com zohomail.com
"""
_FREE_MAIL = frozenset(_PROVIDERS.split())


def is_free_mail(domain: str) -> bool:
    """Whether anybody can have an address at this registered domain."""
    name, _, suffix = domain.partition(".")
    return domain in _FREE_MAIL or (name in _IN_MANY_COUNTRIES and bool(_COUNTRY.fullmatch(suffix)))


def is_rewritten(message: Message) -> bool:
    """Whether a list has put its own address in From, as many do for the sake of DMARC."""
    return b":%s>" % message.sender.encode() in message.first.get(b"list-post", b"").lower()


def origin(message: Message, proven: bool, route: Sequence[str]) -> str:
    """The sender's proven domain; at free mail, the proven address; and else the address with its route."""
    if not proven:
        sender = message.author[:400] if is_rewritten(message) else message.sender
        return " ".join([sender, "by", *route])
    domain = registered(domain_of(message.sender))
    return message.sender if is_free_mail(domain) else domain


def read_route(message: Message) -> list[str]:
    """The public hosts that it passed, each as its registered domain or else its network.

    A forger can add hops, but cannot leave out the one that our own server records (RFC 5321 4.4).
    """
    hosts = set()
    for hop in message.values(b"received")[:_MOST_HOPS]:
        end = by.start() if (by := _BY.search(hop, 0, _HOP_BYTES)) else _HOP_BYTES
        if (host := _public_host(hop[:end])) and not TO_A_MAILBOX.search(hop, end, _HOP_BYTES):
            named = _BY_EXIM.match(hop, 0, _HOP_BYTES)
            hosts.add(registered(named[1].decode()) if named else host)
    return sorted(hosts)


@lru_cache(maxsize=1024)
def _public_host(clause: bytes) -> str:
    """The one that a Received field names before its "by", or ""."""
    if clause.startswith(b"by") or not (networks := _NETWORK.findall(clause)):
        return ""
    if _PRIVATE.match(network := b"".join(networks[-1])):
        return ""
    name = _HOST_NAME.search(clause)
    return registered(name[1].decode()) if name else network.decode()
