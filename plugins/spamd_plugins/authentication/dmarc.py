"""DMARC (RFC 7489): a domain's policy, and whether SPF or DKIM passed for that domain."""

import re
from collections.abc import Sequence

from spamd.plugin import domains
from spamd_plugins.authentication.results import Result
from spamd_plugins.resolver import Lookups, Question, UnansweredError

_RECORD = re.compile(rb"\s*v\s*=\s*DMARC1\s*(?:;|$)", re.IGNORECASE)
_MILDER = {"reject": "quarantine", "quarantine": "none", "none": "none"}


def policy_names(author: str) -> list[Question]:
    """Where the policy may be, in order (section 6.6.3)."""
    return [(f"_dmarc.{domain}", "TXT") for domain in dict.fromkeys((author, domains.registered(author)))]


def check_dmarc(author: str, results: Sequence[Result], lookups: Lookups) -> Result | None:
    """None if it takes an SPF result to tell, and there is none."""
    try:
        tags = _policy(author, lookups)
    except UnansweredError:
        return Result("dmarc", "temperror", author)
    if tags is None:
        return Result("dmarc", "none", author)
    policy = tags["p"] if tags.get("p") in _MILDER else "none"
    if tags.get("pct", "100") != "100" or tags.get("t") == "y":  # The domain is still trying its policy out.
        policy = _MILDER[policy]
    outcomes = {
        it.outcome
        for it in results
        if it.method in ("spf", "dkim") and _aligned(it.domain, author, tags.get(f"a{it.method}") == "s")
    }
    if "pass" in outcomes:
        return Result("dmarc", "pass", author, policy)
    if "temperror" in outcomes:
        return Result("dmarc", "temperror", author, policy)
    if "policy" in outcomes or not any(it.method == "spf" for it in results):
        return None
    return Result("dmarc", "fail", author, policy)


def _policy(author: str, lookups: Lookups) -> dict[str, str] | None:
    for inherited, question in enumerate(policy_names(author)):
        records = [record for record in lookups.known(*question) if _RECORD.match(record)]
        if len(records) > 1:
            return None
        if records:
            pairs = (tag.partition("=") for tag in records[0].decode(errors="replace").lower().split(";"))
            tags = {name.strip(): value.strip() for name, _, value in pairs}
            return tags | {"p": tags["sp"]} if inherited and "sp" in tags else tags
    return None


def _aligned(domain: str, author: str, strict: bool) -> bool:
    return domain == author if strict else domains.registered(domain) == domains.registered(author)
