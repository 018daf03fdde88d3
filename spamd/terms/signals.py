"""Signals: plain statements about who sent a message, how its domains relate, and how it is made.

Each is a term, and `spamd explain` shows it as it stands. To reword one is to start a new term from zero.
"""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from operator import attrgetter, itemgetter

from msgspec import Struct

from spamd.envelope import Proof
from spamd.mail.domains import canonical, domain_of, readable, registered
from spamd.mail.message import Message
from spamd.mail.stages import Staged
from spamd.terms.origin import is_free_mail
from spamd.terms.text import is_disguised, plain

_FIELD_BYTES, _MOST_LINKS, _MOST_DOMAINS = 400, 40, 5
_COVER_NOTE = 200
_ADDRESS_DOMAIN = re.compile(rb"@([\w.-]+)")
_SIGNER = re.compile(rb"\bd=\s*([\w.-]+)")
_URL = re.compile(r"\n((?i:https?))://(?:[^\0- \xa0/?#@]{0,200}+@)?([^\0- \xa0/?#:<>\"')\]]{1,253})")
"""At the start of a line."""
_SHOWN_HOST = re.compile(r"(?:https?://|www\.)([\w.-]+)", re.IGNORECASE)
_WORD = re.compile(r"[^\W\d_]+")
_ACCENTS = re.compile("[\u0300-\u036f]")
_DIGITS = re.compile(r"\d")
_OLD_SUFFIXES = ("com", "net", "org", "edu", "gov", "mil", "int", "example", "test")
FORMS = _REPORT, _EVENT, _DOCUMENT = (
    "it is a delivery report",
    "it carries a calendar event",
    "it is little more than an attached document",
)
"""Kinds of mail that programs write to a pattern, so that a good one and a bad one are much alike."""

_KINDS = {b"text/html": "it is HTML only", b"multipart/alternative": "it has alternatives"}
_OPENS_AS, _START = attrgetter("opens_as"), itemgetter(slice(300))
_OWN, _FREE, _OTHER = "in the sender's domain", "at free mail", "in another domain"


class _Host(Struct, frozen=True):
    """A host, and the terms that name it."""

    name: str
    domain: str
    as_sender: tuple[str, str]
    as_link: tuple[str, str]


@lru_cache(maxsize=512)
def _host(written: str) -> _Host:
    domain = registered(written)
    shown = readable(domain)
    suffix = shown.partition(".")[2]
    return _Host(
        canonical(written),
        domain,
        (f"the sender's domain is {shown}", f"the sender's suffix is {suffix}"),
        (f"a link leads to {shown}", f"a link's suffix is {suffix}"),
    )


def read_signals(
    message: Message, proof: Proof, text: str, urls: Sequence[str], route: Sequence[str]
) -> Staged[tuple[list[str], list[str]]]:
    """The statements, of which there are few kinds, and those that name a domain or a suffix."""
    local, name = message.sender.rpartition("@")[0], message.sender_name[:_FIELD_BYTES]
    yield
    host = _host(domain_of(message.sender))
    domain = host.domain
    yield
    statements, names = [*_of_address(local, host.name, domain, name)], [*host.as_sender]
    if is_disguised(name) or is_disguised(message.subject[:_FIELD_BYTES]):
        statements.append("the sender's name or the subject has disguised letters")
    if proof.domain:
        names.append(f"the proven domain is {readable(domain)}")
    yield
    statements += _of_header(message, domain, route)
    yield
    statements += _of_links(message, domain, urls, names)
    statements.append(_of_images(message.content.images, domain, names))
    yield
    statements += _of_body(message, text)
    if proof.domain:
        statements.append("the sender is proven")
    if proof.dmarc == "fail" or proof.spf in ("fail", "softfail"):
        statements.append("the sender fails SPF or DMARC")
    return statements, names


@lru_cache(maxsize=1024)
def _of_address(local: str, host: str, domain: str, name: str) -> tuple[str, ...]:
    if "." not in host:
        return ("the sender has no valid address",)
    label, _, suffix = readable(domain).partition(".")
    digits = _rough(len(_DIGITS.findall(local)), 1, 3)
    found = [f"the sender's address has {_rough(len(local), 12, 24)} characters before the @"]
    if is_free_mail(domain):
        return (*found, "the sender is at free mail", f"the free mail address has {digits} digits")
    found += [
        f"the sender's address has {digits} digits before the @",
        f"the sender's domain is under {_suffix_kind(domain)}",
        "the sender's host is a subdomain" if host != domain else "the sender's host is a bare domain",
        f"the sender's domain has {_rough(len(label), 8, 14)} letters",
    ]
    if _DIGITS.search(label):
        found.append("the sender's domain has digits")
    name = plain(name)
    words = _WORD.findall(_unaccented(name))
    if not words:
        found.append("the sender gives no name")
    elif "@" in name and (claimed := domain_of(name)) and registered(claimed) != domain:
        found.append("the sender's name is an address in another domain")
    elif _is_named_in(words, _unaccented(readable(host).removesuffix(suffix))):
        found.append("the sender's name matches the domain")
    elif _is_named_in(words, local):
        found.append("the sender's name matches only what is before the @")
    elif not any(map(str.isascii, words)):
        found.append("the sender's name is in another script than the address")
    else:
        found.append("the sender's name matches no part of the address")
    return tuple(found)


def _unaccented(text: str) -> str:
    return text if text.isascii() else _ACCENTS.sub("", unicodedata.normalize("NFKD", text))


def _is_named_in(words: list[str], part: str) -> bool:
    part, initials = part.replace("-", ""), ""
    for word in words:
        if len(word) > 3 and word in part:
            return True
        initials += word[0]
    joined = "".join(words)
    starts = tuple(it for it in (words[0], initials) if len(it) > 2)
    for piece in _WORD.findall(part):
        if (len(piece) > 3 and piece in joined) or piece == initials or piece.startswith(starts):
            return True
    return False


def _of_header(message: Message, domain: str, route: Sequence[str]) -> Iterator[str]:
    first = message.first
    for field, title in ((b"reply-to", "Reply-To"), (b"message-id", "Message-ID")):
        found = _ADDRESS_DOMAIN.search(first[field], 0, _FIELD_BYTES) if field in first else None
        yield f"{title} is {_relation(found[1].decode(), domain) if found else 'missing'}"
    if (
        b"reply-to" in first
        and is_free_mail(domain)
        and message.sender.encode() not in first[b"reply-to"].lower()
    ):
        yield "replies to this free mail go to another address"
    yield _relation_of_all("relays", route, domain)
    for relay in route:
        if relay[-1].isdigit() or ":" in relay:
            yield "a relay has no name"
            break
    signers = []
    for signature in message.values(b"dkim-signature")[:4]:
        if signer := _SIGNER.search(signature, 0, 2000):
            signers.append(registered(signer[1].decode()))
    yield _relation_of_all("signatures", signers, domain)
    if b"@" not in first.get(b"to", b""):
        yield "To names nobody"
    if b"list-unsubscribe" in first:
        yield (
            "it offers one-click unsubscribing"
            if b"list-unsubscribe-post" in first
            else "it offers unsubscribing"
        )
    if b"list-post" in first:
        yield "it came through a discussion list"
    if b"in-reply-to" in first or b"references" in first:
        yield "it answers another message"
    elif message.subject[:3].lower() == "re:":
        yield "the subject says Re:, but it answers no message"


def _of_links(message: Message, domain: str, urls: Sequence[str], names: list[str]) -> Iterator[str]:
    """It adds their domains to `names`."""
    linked: dict[str, _Host] = {}
    encrypted, bare = False, True
    for scheme, written in _addresses(urls):
        host = _host(written)
        linked[host.domain] = host
        encrypted |= len(scheme) == len("https")
        bare &= host.name == host.domain
    yield _relation_of_all("links", linked, domain)
    if not linked:
        return
    for host in islice(linked.values(), _MOST_DOMAINS):
        names += host.as_link
    yield f"its links lead to {_rough(len(linked), 2, 4)} domains"
    if not encrypted:
        yield "no link is encrypted"
    if bare:
        yield "every link leads to a bare domain"
    yield f"the first link is under {_suffix_kind(next(iter(linked)))}"
    for target, text in message.content.links[:_MOST_LINKS]:
        shown = _SHOWN_HOST.match(text, 0, 300)
        if shown and (found := _URL.match("\n" + target)) and registered(shown[1]) != registered(found[2]):
            yield "a link shows one domain and leads to another"
            return


def _of_images(urls: Sequence[str], domain: str, names: list[str]) -> str:
    """It adds their domains, and the first hosts, to `names`."""
    hosts: dict[str, str] = {}
    for _, written in _addresses(urls):
        host = _host(written)
        hosts[host.name] = host.domain
    if hosts:
        for it in (*islice(dict.fromkeys(hosts.values()), _MOST_DOMAINS), *islice(hosts, 2)):
            names.append(f"an image comes from {readable(it)}")
    return _relation_of_all("images", hosts.values(), domain)


def _addresses(urls: Sequence[str]) -> Iterable[tuple[str, str]]:
    """The distinct schemes and hosts, in order."""
    return dict.fromkeys(_URL.findall("\n" + "\n".join(map(_START, urls[:_MOST_LINKS])))) if urls else ()


def _of_body(message: Message, text: str) -> Iterator[str]:
    content = message.content
    yield f"the text has {_rough(len(text), 100, 400, 1500)} characters"
    yield f"the body has {_rough((len(message.raw) - message.body_start) >> 10, 2, 8, 24, 64)} KiB"
    kind = message.first.get(b"content-type", b"")[:60].partition(b";")[0].strip().lower()
    yield _KINDS.get(kind) or (
        "it has several parts" if kind.startswith(b"multipart/") else "it is plain text"
    )
    if content.links:
        yield f"it has {_rough(len(content.links), 4, 10, 25)} links"
    if content.attachments:
        yield "it has an attachment"
        if len(text) < _COVER_NOTE and content.attachments[0].type.startswith("application/"):
            yield _DOCUMENT
    if kind == b"multipart/report" or message.sender.startswith("mailer-daemon@"):
        yield _REPORT
    if "text/calendar" in map(_OPENS_AS, message.structure.parts):
        yield _EVENT
    for how, characters in content.hidden.items():
        yield f"it hides {_rough(characters, 300)} characters of text ({how})"


def _relation(host: str, domain: str) -> str:
    other = registered(host)
    return _OWN if other == domain else _FREE if is_free_mail(other) else _OTHER


def _relation_of_all(things: str, domains: Collection[str], domain: str) -> str:
    if not domains:
        return f"it has no {things}"
    share = "none" if domain not in domains else "all" if set(domains) == {domain} else "some"
    return f"{share} of its {things} are in the sender's domain"


@lru_cache(maxsize=1024)
def _suffix_kind(domain: str) -> str:
    suffix = domain.partition(".")[2]
    last = suffix.rpartition(".")[2]
    if last.isdigit() or not last:
        return "no suffix"
    if len(last) == 2 or last.startswith("xn--"):
        return "a country's suffix"
    if last not in _OLD_SUFFIXES:
        return "a newer generic suffix"
    return "an old generic suffix" if last == suffix else "a suffix that a company lets"


@lru_cache(maxsize=1024)
def _rough(count: int, *edges: int) -> str:
    """The range between the edges that a count lies in."""
    at = bisect_right(edges, count)
    if at == len(edges):
        return f"{edges[-1]} or more"
    if at:
        return f"{edges[at - 1]} to {edges[at] - 1}"
    return "no" if edges[0] == 1 else f"fewer than {edges[0]}"
