"""The stretches of a message that terms are cut from. Each is bounded, however long the message."""

import re

from msgspec import Struct

from spamd.mail.message import Message
from spamd.terms.header import header_text
from spamd.terms.text import plain

_URL = re.compile(r"://([^\s<>\"]+)")
_MOST_LINKS = 50
_LINK_CHARACTERS = 60
_LINKS_BYTES = 600


class Sources(Struct, frozen=True):
    header: bytes
    subject: str
    heading: str
    """The subject and the sender: what a list of messages shows."""
    text: str
    """The subject and the visible text."""
    links: bytes
    """The targets of links, and the names and types of attachments, with spaces between."""


def read_sources(message: Message) -> Sources:
    content = message.content
    subject, body = plain(message.subject)[:300], plain(" ".join(content.texts))
    targets = [link.target[link.target.find("://") + 1 :].lstrip("/") for link in content.links[:_MOST_LINKS]]
    targets += _URL.findall(body)[:_MOST_LINKS]
    files = [f"{file.name[-30:]}({file.type})".replace(" ", "_") for file in content.attachments[:3]]
    links = " ".join({target[:_LINK_CHARACTERS]: None for target in files + targets})
    return Sources(
        header_text(message),
        subject,
        f"{subject} {plain(message.header('from'))[:200]}",
        f"{subject} {body}",
        links.lower().encode(errors="replace")[:_LINKS_BYTES],
    )
