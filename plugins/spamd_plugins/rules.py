"""Rules that need nothing learned: the GTUBE test string, and the administrator's own."""

import re
from collections.abc import Callable, Iterable
from typing import Annotated, Literal

from msgspec import field

from spamd.plugin import Adjustment, Case, Decision, Meta, Networks, Plugin, Points, Site, SpamdError, Table

# In two parts, so that mail with this file in it is not spam.
GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*" + "GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
_GTUBE_POINTS = 100.0
"""Enough to try `refuse_above` too."""
_MOST_VALUES = 20
_MOST_CHARACTERS = 1000

Condition = Callable[[Case], bool]


class Rule(Table, frozen=True):
    headers: dict[str, str] = field(default_factory=dict)
    client: tuple[str, ...] = ()
    helo: str | None = None
    mail_from: str | None = None
    recipient: str | None = None
    login: str | None = None
    points: Annotated[float, Meta(ge=-100, le=100)] | None = None
    verdict: Literal["spam", "ham"] | None = None


class Settings(Table, frozen=True):
    """Plugin: your own rules on header fields and the envelope."""

    match: Annotated[
        dict[str, Rule],
        Meta(
            description="Rules by name. Each has `points` or a `verdict`, and conditions that must all hold: "
            "regular expressions for `headers`, `helo`, `mail_from`, `recipient` and `login`, and networks "
            "for `client`.",
            examples=[{"gateway_says_spam": {"headers": {"X-Gateway-Result": "^spam"}, "points": 4}}],
        ),
    ] = field(default_factory=dict)


class Rules(Plugin[Settings]):
    table = Settings

    def __init__(self, settings: Settings, site: Site) -> None:
        super().__init__(settings, site)
        self._rules = []
        for name, rule in settings.match.items():
            try:
                self._rules.append((_conditions(rule, site), _effect(name, rule)))
            except re.error as error:
                raise SpamdError(
                    f'rule "{name}": {error.pattern!r} is no regular expression: {error}'
                ) from None
            except ValueError as error:
                raise SpamdError(f'rule "{name}": {error}') from None

    def adjust(self, case: Case) -> list[Adjustment]:
        found = []
        for conditions, effect in self._rules:
            if all(holds(case) for holds in conditions):
                found.append(effect)
        if GTUBE in "\n".join(case.message.content.texts):
            found += [Points("GTUBE", _GTUBE_POINTS), Decision("GTUBE", spam=True, explicit=True)]
        return found


def _effect(name: str, rule: Rule) -> Adjustment:
    if (rule.points is None) == (rule.verdict is None):
        raise ValueError('it needs either "points" or "verdict"')
    if rule.points is not None:
        return Points(name, rule.points)
    return Decision(name, spam=rule.verdict == "spam", explicit=True)


def _conditions(rule: Rule, site: Site) -> list[Condition]:
    def helo(case: Case) -> list[str]:
        return [border.helo] if (border := site.perimeter.origin(case.message).border) else []

    def mail_from(case: Case) -> list[str]:
        return [] if (sender := site.perimeter.origin(case.message).mail_from) is None else [sender]

    def recipients(case: Case) -> list[str]:
        everyone = case.message.envelope.recipients if case.message.envelope else ()
        return [it for it in everyone if case.user is None or site.user_for(it) in (case.user, None)]

    def login(case: Case) -> list[str]:
        return [envelope.login] if (envelope := case.message.envelope) and envelope.login else []

    parts = (
        (rule.helo, helo),
        (rule.mail_from, mail_from),
        (rule.recipient, recipients),
        (rule.login, login),
    )
    conditions = [_matching(pattern, values) for pattern, values in parts if pattern is not None]
    conditions += [_matching(pattern, _header(name)) for name, pattern in rule.headers.items()]
    if networks := Networks(rule.client):
        conditions.append(lambda case: site.perimeter.origin(case.message).client in networks)
    if not conditions:
        raise ValueError("it has no condition, so it would match all mail")
    return conditions


def _header(written: str) -> Callable[[Case], list[str]]:
    name = written.strip().removesuffix(":").lower()
    if not re.fullmatch(r"[!-9;-~]+", name):
        raise ValueError(f'"{written}" is not the name of a header field')
    return lambda case: case.message.headers(name)[:_MOST_VALUES]


def _matching(pattern: str, values: Callable[[Case], Iterable[str]]) -> Condition:
    search = re.compile(pattern, re.IGNORECASE).search
    return lambda case: any(search(value[:_MOST_CHARACTERS]) for value in values(case))
