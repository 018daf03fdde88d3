"""SPF (RFC 7208), by pyspf.

pyspf cannot wait on an event loop. So it is stopped at a name that is not yet known, and run again once that
has been looked up. With a warm cache it runs once.
"""

from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Any

import spf

from spamd.plugin import domains
from spamd_plugins.authentication.results import Result
from spamd_plugins.resolver import Lookups, Question, UnansweredError

_MOST_TERMS = 1000
"""In a policy with all that it includes. The largest real ones have a few hundred."""
_CACHED = 1024


class _UnknownError(Exception):
    def __init__(self, *questions: Question) -> None:
        self.questions = questions


class _Query(spf.query):  # type: ignore[misc]
    void_lookups: int

    def __init__(self, client: str, sender: str, helo: str, lookups: Lookups) -> None:
        super().__init__(client, sender, helo)
        self._lookups = lookups
        self._terms = 0

    def dns(self, name: str, qtype: str, cnames: object = None, ignore_void: bool = False) -> list[Any]:
        records = self._known(name.removesuffix("."), qtype)
        if not records and not ignore_void:
            self.void_lookups += 1
            if self.void_lookups > spf.MAX_VOID_LOOKUPS:
                raise spf.PermError("too many void lookups")
        if qtype in ("MX", "PTR"):  # Their hosts are asked about all at once.
            hosts = [it[1] if qtype == "MX" else it for it in records[: spf.MAX_MX]]
            if unknown := self._lookups.unknown((host, self.A) for host in hosts):
                raise _UnknownError(*unknown)
        return [[text] for text in records] if qtype == "TXT" else list(records)

    def check(self) -> tuple[str, int, str]:
        self._terms = 0
        return super().check()  # type: ignore[no-any-return]

    def validate_mechanism(self, mech: str) -> Any:
        self._terms += 1
        if self._terms > _MOST_TERMS:
            raise spf.PermError("too many terms")
        return _address_term(mech) if mech.startswith(("ip4:", "ip6:")) else super().validate_mechanism(mech)

    def cidrmatch(self, ipaddrs: list[str], n: int) -> bool:
        return any(self.ipaddr in _network(address, n) for address in ipaddrs)

    def get_explanation(self, spec: str) -> None:
        """Nobody is shown one, so it is not looked up."""

    def _known(self, name: str, kind: str) -> tuple[Any, ...]:
        try:
            return self._lookups.known(name, kind)
        except KeyError:
            raise _UnknownError((name, kind)) from None
        except UnansweredError:
            raise spf.TempError("no answer") from None


# The large providers' policies list dozens of networks, which pyspf would parse again for each message.
_address_term = lru_cache(maxsize=_CACHED)(spf.query("0.0.0.0", "", "").validate_mechanism)


@lru_cache(maxsize=_CACHED)
def _network(address: str, length: int) -> IPv4Network | IPv6Network:
    return ip_network((address, length), strict=False)


async def check_spf(client: str, mail_from: str, helo: str, lookups: Lookups) -> Result:
    """For a bounce, the greeting stands in for the sender (section 2.4)."""
    local, _, domain = mail_from.rpartition("@") if mail_from else ("", "", helo)
    domain = domains.canonical(domain)
    if "." not in domain or domain.startswith("["):
        return Result("spf", "none", domain)
    query = _Query(client, f"{local[:64].replace('@', '') or 'postmaster'}@{domain}", helo[:253], lookups)
    while True:
        try:
            return Result("spf", query.check()[0], domain)
        except _UnknownError as unknown:
            await lookups.fetch(*unknown.questions)
        except ValueError, LookupError, AssertionError:  # pyspf raises these on some malformed records.
            return Result("spf", "permerror", domain)
