"""All that is known of who sent one message, and what follows from it."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Self

from spamd.plugin import Message, Proof, domains, network_of
from spamd_plugins.authentication.results import Result

_FACT = "auth "
_MOST_AUTHORS = 3
_MOST_BYTES = 4096
_NOT_ADDRESSES = re.compile(r'"(?>[^"\\]|\\.)*+"|\((?>[^()\\]|\\.)*+\)')
_DOMAIN = re.compile(r"@([^\s<>()\",;:@]+)")


def authors_of(message: Message) -> list[str]:
    """The domains in From. A forger may give several, so that a filter reads one and the user another."""
    found = [domains.domain_of(message.sender)]
    values = [value for name, value in message.fields if name == b"from"]
    if len(values) > 1 or (values and values[0].count(b"@") > 1):
        text = _NOT_ADDRESSES.sub(" ", b",".join(values)[:_MOST_BYTES].decode(errors="replace"))
        boxes = [_DOMAIN.findall(box.rpartition("<")[2]) for box in text.split(",")]
        found += [domains.canonical(domain) for box in boxes for domain in box]
    return [domain for domain in dict.fromkeys(found) if "." in domain][:_MOST_AUTHORS]


class Report:
    def __init__(self, author: str, results: Sequence[Result], way: str, client: str) -> None:
        self.author = author
        """The From domain. Empty if there is none, or several."""
        self.results = results
        self.way = way
        """outside, inside or unknown; or own, if it is from inside and its author is one of our domains."""
        self.client = client

    @property
    def facts(self) -> tuple[str, ...]:
        rows = [("from", self.author, self.way, self.client), *self.results]
        return tuple(_FACT + " ".join(row) for row in rows)

    @classmethod
    def recorded(cls, facts: Sequence[str]) -> Self | None:
        rows = [fact.split(" ")[1:] for fact in facts if fact.startswith(_FACT) and fact.count(" ") == 4]
        if not rows or rows[0][0] != "from":
            return None
        (_, author, way, client), *results = rows
        return cls(author, [Result(*row) for row in results], way, client)

    @property
    def route(self) -> str:
        return network_of(self.client)

    def passed(self, method: str) -> list[str]:
        return [it.domain for it in self.results if it[:2] == (method, "pass") and "." in it.domain]

    def is_aligned(self, domain: str) -> bool:
        return domains.registered(domain) == domains.registered(self.author)

    @cached_property
    def proof(self) -> Proof:
        first = {result.method: result for result in reversed(self.results)}
        spf, dkim, dmarc = (first.get(method, Result(method, "")) for method in ("spf", "dkim", "dmarc"))
        signers = tuple(self.passed("dkim"))
        # A subdomain may be let to anyone, so it speaks for its parent only where DMARC says that it may.
        vouched = self.author in self.passed("spf") + self.passed("dmarc") or any(
            self.is_aligned(signer) and domains.within(self.author, signer) for signer in signers
        )
        failed = any(it[:2] == ("dmarc", "fail") for it in self.results)
        return Proof(
            self.author if self.way == "own" or (vouched and not failed) else "",
            signers,
            spf.outcome,
            spf.domain,
            "pass" if signers else dkim.outcome,
            dmarc.outcome,
            self.way in ("own", "inside"),
            self.client,
        )

    @property
    def is_undecided(self) -> bool:
        """Whether a check for the author's domain could not be finished."""
        unfinished = ("temperror", "policy")
        return any(it.outcome in unfinished and self.is_aligned(it.domain) for it in self.results)

    @property
    def is_disowned(self) -> bool:
        """Whether it came from outside, was fully checked, and the author's domain does not vouch for it."""
        proof = self.proof
        vouching = self.passed("spf") + self.passed("dkim")
        broken_policy = proof.spf == "permerror" and self.is_aligned(proof.spf_domain)
        checked = proof.dmarc == "fail" or (proof.spf and proof.dkim and self.way == "outside")
        return bool(checked) and not (
            proof.domain
            or proof.ours
            or self.is_undecided
            or broken_policy
            or any(map(self.is_aligned, vouching))
        )

    def terms(self) -> Iterator[str]:
        """A lookup that failed gives none, so that an outage counts against nobody and teaches nothing."""
        results = [it for it in self.results if it.outcome != "temperror"]
        for method, outcome, domain, _ in results:
            yield f"{method}:{outcome}"
            if outcome == "pass" and domain:
                yield f"{method}:pass:{domain}"
        if signers := self.proof.signers:
            yield "dkim:aligned" if any(map(self.is_aligned, signers)) else "dkim:other-domain"
        if self.proof.domain:
            yield "sender:proven"
        elif results and not self.is_undecided and not self.proof.ours:
            yield "sender:unproven"
