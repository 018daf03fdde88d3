"""Mailing lists and forwarders, which break SPF and DKIM on genuine mail.

Anyone can write a List-Id. So a list or forwarder is known by its carriers: the domains that SPF, DKIM or ARC
prove to have passed the message on, or the network that it came from.
"""

import re
from collections.abc import Iterator, Sequence

from spamd.plugin import Case, Message, Networks, domains, listings
from spamd_plugins.authentication.report import Report

_MOST_BYTES = 2000
_LIST_ID = re.compile(rb"([^<>\s]{1,255})>?\s*$")
_ADDRESS = re.compile(rb"(?<![\w.+=-])[\w.+=-]{1,64}@[\w.-]{1,253}")
_REWRITTEN = ("srs0", "srs1")
"""How an envelope sender begins that a forwarder has rewritten."""


class Forwarders:
    def __init__(self, trusted: Sequence[str]) -> None:
        routes = list(map(listings.parse_route, trusted))
        self._networks = Networks(it for it in routes if "/" in it)
        self._domains = domains.DomainSet(it for it in routes if "/" not in it)

    def carried(self, case: Case, report: Report) -> bool:
        """Whether it came through one that the site trusts or the user reads, unforged until then."""
        if any(it[:2] == ("arc", "pass") and it.detail == "fail" for it in report.results):
            return False
        proven = _proven(report)
        if report.client in self._networks or any(map(self._domains.covers, proven)):
            return True
        carriers = {*map(domains.registered, proven), report.route} - {""}
        name = _list_id(case.message)
        notes = [f"forwarder {it}" for it in carriers] + [f"list {name} {it}" for it in carriers if name]
        # The user has written to the list, which [plugins.correspondents] notes.
        notes += [it for it in _addresses(case.message, b"list-post")[:1] if _registered(it) in carriers]
        return any(map(case.noted, notes))


def notes(message: Message, report: Report, mail_from: str) -> Iterator[str]:
    """Of a message that the user takes for good mail, so its header is believed."""
    carriers = {*map(domains.registered, _proven(report)), _registered(mail_from)} - {""}
    others = {it for it in carriers if not report.is_aligned(it)}
    if name := _list_id(message):
        route = [] if report.passed("spf") or not report.route else [report.route]
        own = {domains.registered(name), _registered(mail_from)} - {""}
        yield from (f"list {name} {it}" for it in sorted({*others, *own, *route}))
    if mail_from.lower().startswith(_REWRITTEN):
        yield f"forwarder {_registered(mail_from)}"
    elif not name:
        old_addresses = {_registered(it) for it in _addresses(message, b"to")}
        yield from (f"forwarder {it}" for it in sorted(others & old_addresses))
        if report.route and report.proof.domain and report.proof.spf in ("fail", "softfail"):
            yield f"forwarder {report.route}"


def _proven(report: Report) -> list[str]:
    return report.passed("spf") + report.passed("dkim") + report.passed("arc")


def _list_id(message: Message) -> str:
    found = _LIST_ID.search(message.first.get(b"list-id", b"").rstrip()[-300:])
    return found[1].decode(errors="replace").lower() if found else ""


def _addresses(message: Message, name: bytes) -> list[str]:
    return [it.decode().lower() for it in _ADDRESS.findall(message.first.get(name, b"")[:_MOST_BYTES])]


def _registered(address: str) -> str:
    return domains.registered(domains.domain_of(address))
