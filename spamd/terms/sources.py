"""The stretches of a message that terms are cut from. Each is bounded, however long the message."""

import re
from operator import itemgetter

from msgspec import Struct

from spamd.envelope import Proof
from spamd.learning.tuning import OPENING_CHARACTERS
from spamd.mail.message import Message
from spamd.mail.stages import Staged
from spamd.terms.header import header_text
from spamd.terms.origin import read_route
from spamd.terms.recipient import Recipient
from spamd.terms.signals import read_signals
from spamd.terms.text import own_text, plain

_URL = re.compile(r"://([^ <>\"]+)")
_WRITTEN_URL = re.compile(r"https?://[^ <>\"]+")
_MOST_LINKS = 50
_LINK_CHARACTERS = 60
_LINKS_BYTES = 600
_TARGET, _START = itemgetter(0), itemgetter(slice(_LINK_CHARACTERS))
_NO_PROOF = Proof()


class Sources(Struct, frozen=True):
    header: bytes
    subject: str
    heading: str
    """The subject and the sender: what a list of messages shows."""
    text: str
    """The subject and the visible text."""
    links: bytes
    """The targets of links, and the names and types of attachments, with spaces between."""
    opening: str
    """The start of the visible text."""
    names: list[str]
    signals: list[str]
    route: list[str]


def read_sources(message: Message, anonymous: bool = False, proof: Proof = _NO_PROOF) -> Staged[Sources]:
    """If `anonymous`, without whatever says whom the message is for."""
    header = header_text(message, anonymous)
    yield
    route = read_route(message)
    yield
    content = message.content
    own = 1 if message.structure.messages else len(content.texts)
    body = own_text("\n".join(["", *content.texts[:own]]), " ".join(content.texts[own:]))
    yield
    body = plain(body)
    yield
    subject, author = plain(message.subject)[:300], plain(message.author)[:200]
    urls = list(map(_TARGET, content.links[:_MOST_LINKS]))
    targets = [it[it.find("://") + 1 :].lstrip("/")[: 3 * _LINK_CHARACTERS] for it in urls] if urls else []
    yield
    signals, names = yield from read_signals(message, proof, body, urls or _WRITTEN_URL.findall(body), route)
    yield
    if anonymous:
        removed_from = Recipient(message).removed_from
        header = removed_from(header.decode("latin-1")).encode("latin-1")
        subject, body = _single_spaced(removed_from(subject)), _single_spaced(removed_from(body))
        targets = removed_from("\n".join(targets).lower()).splitlines()
    targets += _URL.findall(body)[:_MOST_LINKS]
    if files := content.attachments[:3]:
        targets[:0] = [f"{file.name[-30:]}({file.type})".replace(" ", "_") for file in files]
    links = " ".join(dict.fromkeys(map(_START, targets)))
    return Sources(
        header,
        subject,
        f"{subject} {author}",
        f"{subject} {body}",
        links.lower().encode("utf-8", "replace")[:_LINKS_BYTES],
        body[:OPENING_CHARACTERS],
        names,
        signals,
        route,
    )


def _single_spaced(text: str) -> str:
    """For text that has no white space but spaces."""
    return " ".join(text.split()) if "  " in text else text.strip()
