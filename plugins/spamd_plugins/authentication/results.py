"""The Authentication-Results field (RFC 8601): reading it, writing it, and telling ours from a sender's.

Fields are read undecoded, and comments and quoted strings are never split, since the sender chooses parts of
their text.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from spamd.plugin import Message, Origin, domains, values_named

FIELD = "Authentication-Results"
_NAME = FIELD.lower().encode()
_PROPERTIES = {"spf": "smtp.mailfrom", "dkim": "header.d", "dmarc": "header.from", "arc": "header.d"}
_MOST_FIELDS, _MOST_CLAIMS = 8, 20
_MOST_BYTES = 2048
_TOKEN = re.compile(r'\\.|[()";]|[^\\()";]+', re.DOTALL)
_HOST = re.compile(r"\s*([^\s/]*)(?:/(\S*))?")
_PLAIN_HOST = re.compile(rb"([\w.-]{1,253})(?:/(\w{1,60}))?;")
_RESULT = re.compile(r"\s*([a-z]+)(?:\s*/\s*\d+)?\s*=\s*([a-z]{1,12})\b")
_PROPERTY = re.compile(r"\s(smtp|header|policy)\s*\.\s*([a-z-]+)\s*=\s*(\S+)")
_POLICY = re.compile(r"(?<![\w.-])(p|sp|pct|policy|action|dis)\s*=\s*(\w+)")
_LOST_SEMICOLON = re.compile(rb"(?<=[^;\s])\r?\n[ \t]+(?=dkim=)")
_PLAIN = re.compile(r"[\w.@+/-]*")
_DOMAIN = re.compile(r"[a-z0-9_.-]{1,253}")
_ENFORCING = ("quarantine", "reject")
_TRACE = re.compile(rb"authentication-results|received-spf|arc-.*|(?:dkim|dmarc|spf)-filter")


class Result(NamedTuple):
    method: str
    outcome: str
    domain: str = ""
    detail: str = ""
    """For DMARC, what the domain asks for on failure. For ARC, the DMARC result that its sealers saw."""

    @property
    def is_enforced_failure(self) -> bool:
        return self[:2] == ("dmarc", "fail") and self.detail in _ENFORCING


class Clause(NamedTuple):
    text: str
    comments: str


def write(host: str, results: Sequence[Result]) -> str:
    return ";\n\t".join([host, *map(_written, results)]) if results else f"{host}; none"


def read(value: bytes) -> list[Result]:
    # OpenDKIM 2.11 leaves out the semicolon between the results of two signatures.
    clauses = _clauses(_LOST_SEMICOLON.sub(b"; ", value[: _MOST_BYTES + 1]))
    return [result for clause in clauses[1:] if (result := _result(clause))]


def merged(values: Sequence[bytes]) -> list[Result]:
    """For each method, the topmost field that reports it."""
    results: list[Result] = []
    for value in values[:_MOST_FIELDS]:
        reported = {result.method for result in results}
        results += [result for result in read(value) if result.method not in reported]
    return results


class Claim(NamedTuple):
    """A field that one of our hosts wrote."""

    host: str
    value: bytes
    number: int
    """Among the message's Authentication-Results, from 1."""
    tagged: bool
    """It follows a field of a spam filter, as those that we write do."""


def claims(
    message: Message, origin: Origin, hosts: Collection[str], stripping: Collection[str]
) -> Iterator[Claim]:
    """The fields under these names that no sender can have written.

    Those above the border are ours. Some servers write theirs right below it, where a sender's first field
    stands too. There it must bear the queue id, which no sender knows, or its host must be one that strips.
    """
    border, number, previous = origin.border, 0, b""
    signed = False
    for place, (name, value) in enumerate(message.fields if _NAME in message.first else ()):
        inside = border is None or place <= border.place
        if border and not inside:
            if not _TRACE.fullmatch(name):
                return
            if name.endswith(b"-filter") and border.queue_id:  # OpenDKIM's SoftwareHeader.
                signed = value.lower().split()[-1:] == [border.queue_id.encode()]
        if name == _NAME and number < _MOST_CLAIMS:
            number += 1
            host, job = _author(value)
            if host is not None and host in hosts:
                vouched = signed or host in stripping or bool(border and job and job == border.queue_id)
                if inside or vouched:
                    yield Claim(host, value, number, previous.startswith(b"x-spam-"))
            signed = False
        previous = name


def to_remove(message: Message, hosts: Collection[str], kept: Collection[int]) -> tuple[tuple[str, int], ...]:
    """The fields under these names or a hidden one, wherever they stand, but for the `kept` numbers."""
    authors = (
        _author(value, _MOST_BYTES // n)[0] for n, value in enumerate(values_named(message.raw, FIELD), 1)
    )
    return tuple(
        (FIELD, n) for n, host in enumerate(authors, 1) if n not in kept and (host is None or host in hosts)
    )


def _author(value: bytes, most: int = _MOST_BYTES) -> tuple[str | None, str]:
    """The host that a field names, and its job id. None if comments hide the name from us."""
    if plain := _PLAIN_HOST.match(value):
        return plain[1].decode().lower().rstrip("."), (plain[2] or b"").decode().lower()
    clauses = _clauses(value[:most] + (b";" if len(value) <= most else b""), most=1)
    found = _HOST.match(clauses[0].text) if clauses else None
    return (domains.canonical(found[1]), found[2] or "") if found else (None, "")


def _written(result: Result) -> str:
    method, outcome, domain, detail = result
    comment = f" ({'p' if method == 'dmarc' else 'dmarc'}={detail})" if detail else ""
    named = f" {_PROPERTIES[method]}={domain}" if _DOMAIN.fullmatch(domain) else ""
    return f"{method}={outcome}{comment}{named}"


def _result(clause: Clause) -> Result | None:
    found = _RESULT.match(clause.text)
    if not found or found[1] not in _PROPERTIES:
        return None
    method, outcome = found.groups()
    named = {f"{kind}.{name}": value for kind, name, value in reversed(_PROPERTY.findall(clause.text))}
    value = named.get(_PROPERTIES[method]) or (named.get("header.i", "") if method == "dkim" else "")
    domain = domains.canonical(value.rpartition("@")[2])
    if method == "arc":
        return Result(method, outcome, domain, "fail" if "dmarc=fail" in clause.comments else "")
    return Result(method, outcome, domain, _policy(clause, named, domain) if method == "dmarc" else "")


def _policy(clause: Clause, named: dict[str, str], domain: str) -> str:
    """RFC 8601 has no place for it, so each program has its own. Where there is doubt, it is the milder."""
    tags = dict(_POLICY.findall(f"{clause.comments} {clause.text}"))
    policy = named.get("policy.dmarc") or named.get("policy.published-domain-policy")
    policy = policy or tags.get("p") or tags.get("policy") or tags.get("action", "").removeprefix("o")
    if domain != domains.registered(domain) and tags.get("sp") == "none":
        policy = tags.get("dis", "none")
    return "none" if policy == "quarantine" and tags.get("pct", "100") != "100" else policy[:12]


def _clauses(value: bytes, most: int | None = None) -> list[Clause]:
    """The parts between semicolons. A quoted string stays only if it is a plain name."""
    clauses: list[Clause] = []
    text, comments, depth, quoted = "", "", 0, None
    for token in _TOKEN.findall(value[:_MOST_BYTES].decode(errors="replace").lower()):
        if quoted is not None:
            if token == '"':
                text += quoted if _PLAIN.fullmatch(quoted) else "?"
            quoted = None if token == '"' else quoted + token
        elif token == "(" or depth:
            depth += (token == "(") - (token == ")")
            text, comments = text + ("" if depth else " "), comments + token
        elif token == '"':
            quoted = ""
        elif token == ";":
            clauses.append(Clause(text, comments))
            if len(clauses) == most:
                return clauses
            text = comments = ""
        else:
            text += token
    # A domain that was cut short would be another domain.
    return [*clauses, Clause(text, comments)] if len(value) <= _MOST_BYTES and not most else clauses
