"""Links that deceive: text that shows one domain and leads to another, look-alike domains, raw addresses."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Annotated
from urllib.parse import unquote

from spamd.plugin import TWINS_TO_LATIN, Case, Message, Meta, Plugin, Points, Site, Table, domains

_MOST_LINKS = 200
_MOST_HOSTS = 30
_MOST_TEXT = 50_000
# As a browser reads it: a backslash is a slash, and the host follows the last @ (WHATWG URL, 4.4).
_HOST = re.compile(r"https?:[/\\]*+(?:[^/\\?#\s]{0,300}@)?(\[[0-9a-f:.]+\]|[^/\\?#\s:<>\"',;()]{1,253})")
_SHOWN = re.compile(r"(?:https?://)?((?:[\w-]{1,63}\.){1,8}[^\W\d_]{2,24})(?:[:/?]\S*)?")
_RAW = re.compile(r"\[.*|(?:.*\.)?(?:\d+|0x[0-9a-f]+)")
_CONFUSED_SCRIPTS = frozenset({"LATIN", "CYRILLIC", "GREEK"})

Weight = Annotated[float, Meta(ge=0, le=100)]


class Settings(Table, frozen=True):
    """Plugin: find links that deceive. Each sign is a term for the model, and can also add points."""

    protected: Annotated[
        tuple[str, ...],
        Meta(
            description="Domains, besides your own, whose imitations are to be found.",
            examples=[["example.org"]],
        ),
    ] = ()
    look_alike: Annotated[Weight, Meta(description="Points for a domain that imitates another.")] = 3.0
    raw_address: Annotated[Weight, Meta(description="Points for a link to an IP address.")] = 0.0
    mismatch: Annotated[
        Weight,
        Meta(description="Points for text that shows one domain and leads to another, as newsletters' does."),
    ] = 0.0


class Links(Plugin[Settings]):
    table = Settings

    def __init__(self, settings: Settings, site: Site) -> None:
        super().__init__(settings, site)
        self._site = site
        self._protected = domains.DomainSet(domains.registered(it.strip()) for it in settings.protected)
        self._points = {
            "look-alike": settings.look_alike,
            "raw-address": settings.raw_address,
            "mismatch": settings.mismatch,
        }

    def terms(self, message: Message) -> list[str]:
        return [f"link:{sign}" for sign in sorted(set(self._signs(message, self._protected)))]

    def adjust(self, case: Case) -> list[Points]:
        """Of the links the weightiest sign alone counts, since one link often shows several."""
        message, own = case.message, self._site.own_domains(case.message, case.user)
        signs = self._signs(message, self._protected, own)
        points, sign = max(((self._points[sign], sign) for sign in signs), default=(0, ""))
        found = [Points(f"link {sign}", points)]
        sender = domains.domain_of(message.sender)
        if self._protected.imitated_by(sender) and not (own.imitated_by(sender) or own.covers(sender)):
            found.append(Points("FROM_LOOK_ALIKE", self.settings.look_alike))
        return [it for it in found if it.points]

    def _signs(self, message: Message, *protected: domains.DomainSet) -> Iterator[str]:
        for host, shown in _links(message):
            site = domains.registered(host)
            if _RAW.fullmatch(host):
                yield "raw-address"
            elif not any(it.covers(site) for it in protected) and (
                _feigns_latin(domains.readable(site)) or any(it.imitated_by(site) for it in protected)
            ):
                yield "look-alike"
            if shown and (claimed := domains.registered(shown)) != site:
                yield "mismatch"
                if domains.shape(claimed) == domains.shape(site):
                    yield "look-alike"


def linked_hosts(message: Message) -> list[str]:
    return [host for host, _ in _links(message)]


def _links(message: Message) -> list[tuple[str, str]]:
    """Each host that is linked to, with the domain that the link's text shows, if any."""
    content = message.content
    links = [
        (found[1], shown[1] if (shown := _SHOWN.fullmatch(link.text[:300].lower())) else "")
        for link in content.links[:_MOST_LINKS]
        if (found := _HOST.match(link.target[:1000].lower()))
    ]
    written = _HOST.finditer(" ".join(content.texts)[:_MOST_TEXT].lower())
    links += [(found[1], "") for found in islice(written, _MOST_LINKS)]
    return [(unquote(host).rstrip("."), shown) for host, shown in islice(dict.fromkeys(links), _MOST_HOSTS)]


@lru_cache(maxsize=1024)
def _feigns_latin(site: str) -> bool:
    """Whether the name mixes alphabets, or is all twins of Latin letters under a generic suffix."""
    if site.isascii():
        return False
    name, _, suffix = site.partition(".")
    for word in name.split("-"):
        scripts = {unicodedata.name(char, "").partition(" ")[0] for char in word} & _CONFUSED_SCRIPTS
        if len(scripts) > 1:
            return True
    generic = suffix.isascii() and len(suffix) > 2
    return generic and not any(map(str.isascii, name)) and name.translate(TWINS_TO_LATIN).isascii()
