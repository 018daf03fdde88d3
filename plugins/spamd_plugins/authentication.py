"""SPF, DKIM and DMARC results, from the Authentication-Results fields (RFC 8601) of the site's own hosts.

Those hosts must remove such fields that arrive under their name (section 5). Fields are read undecoded, and
comments and quoted strings are never split, since the sender chooses parts of their text.
"""

import re
from collections.abc import Iterator
from typing import Annotated, NamedTuple

from spamd.plugin import Message, Meta, Plugin, Proof, Site, SpamdError, Table, domains

_METHODS = ("spf", "dkim", "dmarc")
_TOP_FIELDS = 500
_MOST_FIELDS = 8
_HOST = re.compile(rb'\s*"?([\w.-]{1,253})(?=["\s;(])')
_MOST_BYTES = 2048
_TOKEN = re.compile(r'\\.|[()";]|[^\\()";]+', re.DOTALL)
_RESULT = re.compile(r"\s*([a-z]+)(?:\s*/\s*\d+)?\s*=\s*([a-z]{1,12})\b")
_DOMAIN = re.compile(r"\s(smtp\.mailfrom|header\.(?:d|i|from))\s*=\s*(\S+)")
_PLAIN = re.compile(r"[\w.@+-]*")


class Settings(Table, frozen=True):
    """Plugin: learn from SPF, DKIM and DMARC results, and prove senders for other plugins."""

    hosts: Annotated[
        tuple[str, ...],
        Meta(
            description="The names with which your own servers begin Authentication-Results. Required.",
            examples=[["mx.example.org"]],
        ),
    ] = ()


class Result(NamedTuple):
    method: str
    outcome: str
    domain: str


class Authentication(Plugin[Settings]):
    table = Settings

    def __init__(self, settings: Settings, site: Site) -> None:
        super().__init__(settings, site)
        self._hosts = {host.strip().lower().encode() for host in settings.hosts} - {b""}
        if not self._hosts:
            raise SpamdError('"hosts" must name the servers whose Authentication-Results are to be trusted')

    def terms(self, message: Message) -> Iterator[str]:
        results = self._results(message)
        for method, outcome, domain in results:
            yield f"{method}:{outcome}"
            if outcome == "pass" and domain:
                yield f"{method}:pass:{domain}"
        if results:
            yield "sender:proven" if _proves(results, message) else "sender:unproven"

    def proof(self, message: Message) -> Proof:
        results = self._results(message)
        first = {result.method: result for result in reversed(results)}
        spf, dkim, dmarc = (first.get(method, Result(method, "", "")) for method in _METHODS)
        signers = tuple(
            domain for method, outcome, domain in results if (method, outcome) == ("dkim", "pass")
        )
        proven = domains.domain_of(message.sender) if _proves(results, message) else ""
        return Proof(
            proven, signers, spf.outcome, spf.domain, "pass" if signers else dkim.outcome, dmarc.outcome
        )

    def _results(self, message: Message) -> list[Result]:
        """For each method, the topmost field that reports it: any below were there before our check."""
        results: list[Result] = []
        fields = [value for name, value in message.fields[:_TOP_FIELDS] if name == b"authentication-results"]
        ours = [value for value in fields if (host := _HOST.match(value)) and host[1].lower() in self._hosts]
        for value in ours[:_MOST_FIELDS]:
            reported = {result.method for result in results}
            results += [result for result in _read(_clauses(value)[1:]) if result.method not in reported]
        return results


def _proves(results: list[Result], message: Message) -> bool:
    authors = [value for name, value in message.fields if name == b"from"]
    domain = message.sender.rpartition("@")[2]
    if len(authors) != 1 or not domain or any(result[:2] == ("dmarc", "fail") for result in results):
        return False
    # A subdomain may be let to anyone, so it speaks for its parent only where DMARC says that it may.
    return any(
        outcome == "pass" and (domain == proven or (method == "dkim" and domain.endswith("." + proven)))
        for method, outcome, proven in results
        if "." in proven
    )


def _read(clauses: list[str]) -> Iterator[Result]:
    for clause in clauses:
        if (found := _RESULT.match(clause)) and found[1] in _METHODS:
            named = dict(reversed(_DOMAIN.findall(clause)))
            wanted = {"spf": "smtp.mailfrom", "dkim": "header.d", "dmarc": "header.from"}[found[1]]
            value = named.get(wanted) or (named.get("header.i", "") if found[1] == "dkim" else "")
            yield Result(found[1], found[2], value.rpartition("@")[2])


def _clauses(value: bytes) -> list[str]:
    """The parts between semicolons, less comments. A quoted string stays only if it is a plain name."""
    clauses, depth, quoted = [""], 0, None
    for token in _TOKEN.findall(value[:_MOST_BYTES].decode(errors="replace").lower()):
        if quoted is not None:
            if token == '"':
                clauses[-1] += quoted if _PLAIN.fullmatch(quoted) else "?"
            quoted = None if token == '"' else quoted + token
        elif token == "(" or depth:
            depth += (token == "(") - (token == ")")
            clauses[-1] += "" if depth else " "
        elif token == '"':
            quoted = ""
        elif token == ";":
            clauses.append("")
        else:
            clauses[-1] += token
    # A domain that was cut short would be another domain.
    return clauses if len(value) <= _MOST_BYTES else clauses[:-1]
