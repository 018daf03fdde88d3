"""A From field that poses as the site: a look-alike of its domains, or its people's names on others."""

import re
import unicodedata
from functools import lru_cache
from typing import Annotated

from msgspec import field

from spamd.plugin import TO_LATIN, Case, Meta, Plugin, Points, Site, SpamdError, Table, domains, listings

_WORD = re.compile(r"[^\W_]+")
_ADDRESS = re.compile(r"@([\w.-]+)")
_MOST_CHARACTERS = 300

Weight = Annotated[float, Meta(ge=0, le=100)]


class Settings(Table, frozen=True):
    """Plugin, always on: points for a From field that poses as one of the site's own domains or people."""

    names: Annotated[
        dict[str, tuple[str, ...]],
        Meta(
            description="Display names to protect, each with the outside addresses that may use it.",
            examples=[{"Ada Byron": ["ada.byron@example.com"]}],
        ),
    ] = field(default_factory=dict)
    look_alike: Annotated[Weight, Meta(description="Points for a domain that imitates one of yours.")] = 5.0
    one_letter_off: Annotated[
        Weight, Meta(description="Points for a domain that differs from one of yours by a letter.")
    ] = 0.9
    protected_name: Annotated[
        Weight, Meta(description="Points for a protected name on an outside address.")
    ] = 4.0
    own_address: Annotated[
        Weight, Meta(description="Points for a display name that is an address of yours, on an outside one.")
    ] = 0.5


class Impersonation(Plugin[Settings]):
    table = Settings

    def __init__(self, settings: Settings, site: Site) -> None:
        super().__init__(settings, site)
        self._site = site
        self._names = []
        for name, addresses in settings.names.items():
            if not (words := _words(name)):
                raise SpamdError(f'"{name}" is not a name')
            self._names.append((words, {listings.parse_entry(it) for it in addresses}))

    def adjust(self, case: Case) -> Points | None:
        own = self._site.own_domains(case.message, case.user)
        domain = domains.domain_of(case.message.sender)
        if own.covers(domain):
            return None
        protected = own or _addressed(case)
        if protected.imitated_by(domain):
            if protected.imitated_by(domain, mistyped=False):
                return _points("FROM_LOOK_ALIKE", self.settings.look_alike)
            # Honest neighbours differ by a letter too, as miller and muller do.
            return self._of_name(case, own) or _points("FROM_ONE_LETTER_OFF", self.settings.one_letter_off)
        return self._of_name(case, own)

    def _of_name(self, case: Case, own: domains.DomainSet) -> Points | None:
        if not self._names and case.message.first.get(b"from", b"").count(b"@") < 2:
            return None
        name = case.message.sender_name[:_MOST_CHARACTERS]
        words, sender = _words(name), set(listings.covering(case.message.sender))
        # Lists and services write "Ada Byron via ...", but so can anyone: only their address exempts them.
        if self._site.proves_senders and not case.sender_proven():
            sender = set()
        if any(protected <= words and not allowed & sender for protected, allowed in self._names):
            return _points("PROTECTED_NAME", self.settings.protected_name)
        if any(own.covers(domains.canonical(it)) for it in _ADDRESS.findall(name)):
            return _points("OWN_ADDRESS_AS_NAME", self.settings.own_address)
        return None


def _addressed(case: Case) -> domains.DomainSet:
    """At a provider these are not the user's own, but an imitation of them is no more honest."""
    delivered_to = case.message.first.get(b"delivered-to", b"")[:_MOST_CHARACTERS].decode(errors="replace")
    return _domains_of(case.user or "", delivered_to.strip(" \t\r\n<>"))


@lru_cache(maxsize=256)
def _domains_of(*addresses: str) -> domains.DomainSet:
    return domains.DomainSet(filter(None, map(domains.domain_of, addresses)))


def _points(reason: str, points: float) -> Points | None:
    return Points(reason, points) if points else None


def _words(name: str) -> frozenset[str]:
    """The same in any order or letter case, and with look-alike or invisible characters."""
    parts = unicodedata.normalize("NFKD", name).casefold()
    seen = "".join(char for char in parts if unicodedata.category(char) not in ("Cf", "Mn"))
    return frozenset(domains.shape(word.translate(TO_LATIN)) for word in _WORD.findall(seen))
