"""Signs of a sender who expects to be filtered: disguised letters, and a throwaway domain.

Each is so rare in good mail that it can junk a message before anything is learned.
"""

import re
from typing import Annotated

from spamd.plugin import TWINS_TO_LATIN, Case, Message, Meta, Plugin, Points, Table, domains

_MOST_CHARACTERS = 300
_MOST_LINKS = 50
# Greek letters stand inside Latin words in science, so of those only omicron counts.
_TWINS = "".join(chr(code) for code in TWINS_TO_LATIN if code >= ord("а")) + "οɡɑ"
_DISGUISED = re.compile(rf"[a-z][{_TWINS}]++[a-z]|(?:[a-zA-Z][\u200b-\u200d\u2060\ufeff]++){{3}}")
_MATHEMATICAL = re.compile("[\U0001d400-\U0001d7ff]{3}")
_WORD = re.compile(r"[a-z0-9]{3,}")
_OLD_SUFFIXES = frozenset({"com", "org", "net", "edu", "gov", "int", "mil", "info", "biz"})
"""The generic ones of 2001. Many of the later ones sell a first year for next to nothing."""

Weight = Annotated[float, Meta(ge=0, le=100)]


class Settings(Table, frozen=True):
    """Plugin, always on: points for signs of a sender who expects to be filtered."""

    disguised_letters: Annotated[
        Weight, Meta(description="Points for a name or subject that is spelt so as to get past filters.")
    ] = 2.0
    throwaway_domain: Annotated[
        Weight, Meta(description="Points for mail that has every mark of a domain made for one campaign.")
    ] = 2.0


class Evasion(Plugin[Settings]):
    table = Settings

    def adjust(self, case: Case) -> list[Points]:
        signs = (
            ("DISGUISED_LETTERS", self.settings.disguised_letters, _is_disguised),
            ("THROWAWAY_DOMAIN", self.settings.throwaway_domain, _is_throwaway),
        )
        return [Points(reason, points) for reason, points, holds in signs if points and holds(case.message)]


def _is_disguised(message: Message) -> bool:
    """Shops put mathematical letters in subjects for show, so those count only in the name."""
    name = message.sender_name[:_MOST_CHARACTERS]
    heading = f"{name}\n{message.subject[:_MOST_CHARACTERS]}"
    if heading.isascii() or _is_conversation(message):
        return False
    return bool(_DISGUISED.search(heading) or _MATHEMATICAL.search(name))


def _is_throwaway(message: Message) -> bool:
    """A new suffix, a name that the domain does not bear out, and links only to that domain, with no TLS."""
    domain = domains.domain_of(message.sender)
    label, _, suffix = domain.partition(".")
    if len(suffix) < 3 or not suffix.isalpha() or suffix in _OLD_SUFFIXES or _is_conversation(message):
        return False
    words = _WORD.findall(message.sender_name[:_MOST_CHARACTERS].lower())
    if not words or any(word in domain for word in words) or label in "".join(words):
        return False
    links = {link.target.lower() for link in message.content.links[:_MOST_LINKS]}
    pages = (f"http://{domain}/", f"http://www.{domain}/")
    return len(links) > 1 and all(link.startswith(pages) for link in links)


def _is_conversation(message: Message) -> bool:
    return b"in-reply-to" in message.first or b"list-post" in message.first
