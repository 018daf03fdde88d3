"""DNS blocklists (RFC 5782) for the client's address, and for the domains of the sender and the links."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Annotated, NamedTuple

from msgspec import field

from spamd.plugin import (
    Adjustment,
    Case,
    Envelope,
    Findings,
    Message,
    Meta,
    Networks,
    Plugin,
    Points,
    Site,
    SpamdError,
    Table,
    domains,
    troubles,
)
from spamd_plugins.links import linked_hosts
from spamd_plugins.resolver import Resolver, UnansweredError

_MOST_DOMAINS = 10
_FACT = "listed:"
_LISTINGS = Networks(["127.0.0.0/8"])
# SURBL and URIBL answer 127.0.0.1 to a resolver that they refuse, and Spamhaus 127.255.255.x or 127.0.1.255.
_ERRORS = Networks(["127.0.0.0/31", "127.0.0.255", "127.0.1.255", "127.255.0.0/16"])


class Zone(Table, frozen=True):
    points: Annotated[float, Meta(ge=0, le=100)] = 3.0
    codes: tuple[str, ...] = ()


class Settings(Table, frozen=True):
    """Plugin: ask DNS blocklists. None is asked unless it is named here; read its terms of use first."""

    clients: Annotated[
        dict[str, Zone],
        Meta(
            description="Lists of IP addresses, by zone. Each has `points` (3), and may have `codes`: the "
            "answers, or networks of them, that count. Unset, all do but error codes.",
            examples=[{"addresses.example.net": {"points": 4, "codes": ["127.0.0.2", "127.0.0.4/30"]}}],
        ),
    ] = field(default_factory=dict)
    domains: Annotated[
        dict[str, Zone],
        Meta(
            description="Lists of domains, asked about those of the sender and the links.",
            examples=[{"domains.example.net": {"points": 3}}],
        ),
    ] = field(default_factory=dict)


class Blocklist(NamedTuple):
    kind: str
    zone: str
    points: float
    codes: Networks

    @property
    def name(self) -> str:
        """Without the first labels of the zone, which may be an account's key."""
        return domains.registered(self.zone)


class Blocklists(Plugin[Settings]):
    table = Settings
    eager = True

    def __init__(self, settings: Settings, site: Site) -> None:
        super().__init__(settings, site)
        self._site = site
        self._resolver = Resolver.shared(site.dns)
        self.deadline = site.dns.seconds + 1
        try:
            self._lists = [
                Blocklist(kind, domains.canonical(zone.strip()), it.points, Networks(it.codes) or _LISTINGS)
                for kind, zones in (("client", settings.clients), ("domain", settings.domains))
                for zone, it in zones.items()
            ]
        except ValueError as error:
            raise SpamdError(f'"codes": {error}') from None
        if not self._lists:
            raise SpamdError('name a list in "clients" or "domains", or remove the table')

    async def check(self, message: Message, envelope: Envelope) -> Findings | None:
        origin = self._site.perimeter.origin(message)
        if origin.ours:
            return None
        own = self._site.own_domains(message, None)
        names = (domains.domain_of(message.sender), domains.domain_of(origin.mail_from or ""))
        registered = dict.fromkeys(map(domains.registered, (*names, *linked_hosts(message))))
        wanted = (it for it in registered if domains.suffix(it)[:1].isalpha() and not own.covers(it))
        subjects = {
            "client": [origin.reversed] if origin.outside_client else [],
            "domain": [*islice(wanted, _MOST_DOMAINS)],
        }
        asked = [(it, f"{subject}.{it.zone}") for it in self._lists for subject in subjects[it.kind]]
        lookups = self._resolver.lookups()
        await lookups.fetch(*((name, "A") for _, name in asked))
        facts = set()
        for blocklist, name in asked:
            with suppress(UnansweredError):
                if _is_listing(blocklist, lookups.known(name, "A")):
                    facts.add(self._fact(blocklist))
        return Findings(tuple(sorted(facts)))

    def terms(self, message: Message) -> Iterator[str]:
        return (fact.partition(" ")[0] for fact in message.findings or () if fact.startswith(_FACT))

    def adjust(self, case: Case) -> list[Adjustment]:
        """Of each kind only the weightiest counts, since lists copy one another."""
        facts = case.message.findings or ()
        hits = sorted((it.points, it.kind) for it in self._lists if it.points and self._fact(it) in facts)
        return [Points(f"{kind} listed", points) for kind, points in {k: p for p, k in hits}.items()]

    def _fact(self, blocklist: Blocklist) -> str:
        return f"{_FACT}{blocklist.kind}:{blocklist.name} {blocklist.points:g}"


def _is_listing(blocklist: Blocklist, answers: tuple[str, ...]) -> bool:
    # An address outside 127/8 is a resolver that invents answers, or a list whose domain has been sold.
    error = next((it for it in answers if it in _ERRORS or it not in _LISTINGS), "")
    trouble = f"The blocklist {blocklist.name} answers {error}, an error. It may refuse your DNS resolver."
    troubles.report(f"blocklist {blocklist.kind} {blocklist.name}", trouble if error else "")
    return not error and any(it in blocklist.codes for it in answers)
