"""The plugins that the settings turn on. Once they are made, no method here raises on their account."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any
from weakref import WeakKeyDictionary

from msgspec.structs import astuple, replace

from spamd.envelope import Envelope, Findings, Proof
from spamd.errors import SpamdError
from spamd.filter.plugins.guard import Guard
from spamd.filter.plugins.own_domains import OwnDomains
from spamd.filter.plugins.waiting import Inquiry
from spamd.lesson import Lesson
from spamd.mail.domains import domain_of, within
from spamd.mail.listings import ListEntry
from spamd.mail.message import Message
from spamd.mail.received import Networks, Perimeter, network_of
from spamd.mailstore.mailboxes import Mailboxes
from spamd.plugin import Adjustment, Case, Decision, Plugin, Points, Site
from spamd.settings.loading import validate
from spamd.settings.plugins import ALWAYS_ON, load_plugins
from spamd.settings.root import Settings
from spamd.verdict import REQUIRED, Verdict

MOST_TEXTS = 200
"""The terms, or the notes, that are taken from one plugin for one message."""
MOST_CHARACTERS = 320

_NO_FINDINGS = Findings()
_NO_PROOF = Proof()

_Consultation = Inquiry[list[Adjustment]]


class Host:
    def __init__(self, settings: Settings, listings: Callable[[], Sequence[ListEntry]] = tuple) -> None:
        """Raises SpamdError if a plugin is missing, or refuses its table."""
        self.listings = listings
        """Gives the allow and block entries in the state."""
        kinds, mailboxes = _kinds(settings), Mailboxes.of(settings)
        self.site = Site(
            (lambda name: None) if mailboxes.only_user else mailboxes.user_for,
            any(_overrides(kind, hook) for kind in kinds.values() for hook in ("proof", "proves_sender")),
            Perimeter(settings.site.networks, settings.site.relays),
            OwnDomains(settings),
            self._came_by,
            lambda: self.listings(),
            settings.dns,
        )
        guards = [_start(name, kind, settings, self.site) for name, kind in kinds.items()]
        self.running = {guard.name: guard.plugin for guard in guards}

        def having(hook: str) -> list[Guard]:
            return [guard for guard in guards if _overrides(type(guard.plugin), hook)]

        self._terms, self._notes, self._provers = having("terms"), having("notes"), having("proves_sender")
        self._proofs, self._ham_notes = having("proof"), having("ham_notes")
        self._checks, self._inline, self._waiting = having("check"), having("adjust"), having("consult")
        self._verdict_observers, self._lesson_observers = having("on_verdict"), having("on_lesson")
        self._asked: WeakKeyDictionary[Message, dict[str | None, _Consultation]] = WeakKeyDictionary()
        self.adjusts = bool(self._inline or self._waiting)
        self.checks = bool(self._checks)
        self.reads_sent = bool(self._notes)

    def terms(self, message: Message) -> tuple[str, ...]:
        return _gather(self._terms, lambda plugin: plugin.terms(message)) if self._terms else ()

    def proof(self, message: Message) -> Proof:
        """What is known of who sent the message, from its header and its findings."""
        if not self.site.proves_senders:
            return _NO_PROOF
        found = (guard.call(lambda plugin: plugin.proof(message)) for guard in self._proofs)
        proof = next((it for it in found if isinstance(it, Proof)), _NO_PROOF)
        if not proof.domain and any(
            it.call(lambda plugin: plugin.proves_sender(message)) for it in self._provers
        ):
            return replace(proof, domain=domain_of(message.sender))
        return proof

    def route(self, message: Message) -> str:
        """The service that sent a message, or else its client's network. Allow entries can name it."""
        proof = self.proof(message)
        if proof.spf == "pass" and "." in proof.spf_domain:
            return proof.spf_domain
        return network_of(proof.client or self.site.perimeter.origin(message).client)

    def notes(self, sent: Message) -> tuple[str, ...]:
        return _gather(self._notes, lambda plugin: plugin.notes(sent))

    def ham_notes(self, message: Message) -> tuple[str, ...]:
        return _gather(self._ham_notes, lambda plugin: plugin.ham_notes(message)) if self._ham_notes else ()

    def case(
        self, message: Message, user: str | None, verdict: Verdict, noted: Callable[[str], bool]
    ) -> Case:
        return Case(message, user, verdict, partial(self._proven, message), noted)

    async def check(self, message: Message, envelope: Envelope) -> Findings:
        """What the plugins that check a delivery find by their deadlines."""
        message.envelope = envelope
        if not self._checks:
            return _NO_FINDINGS
        found = await Inquiry(self._checks, partial(_check, message, envelope)).answers()
        return Findings(*(tuple(chain(*parts)) for parts in zip(*map(astuple, found), strict=True)))

    async def adjust(self, cases: Collection[Case]) -> list[Verdict]:
        """The final verdicts. Plugins that wait are asked about all the cases at once."""
        inquiries = list(map(self._consult, cases)) if self._waiting else []
        verdicts = []
        for number, case in enumerate(cases):
            answers = await inquiries[number].answers() if inquiries else ()
            adjustments: list[Adjustment] = []
            ask = partial(_adjust, case)
            for guard in self._inline:
                adjustments += guard.call(ask) or ()
            adjustments += chain(*answers)
            verdicts.append(adjusted(case.verdict, adjustments) if adjustments else case.verdict)
        return verdicts

    def announce_verdict(self, message: Message, user: str | None, verdict: Verdict) -> None:
        for guard in self._verdict_observers:
            guard.call(lambda plugin: plugin.on_verdict(message, user, verdict))

    def announce_lesson(self, lesson: Lesson) -> None:
        for guard in self._lesson_observers:
            guard.call(lambda plugin: plugin.on_lesson(lesson))

    def _consult(self, case: Case) -> _Consultation:
        """Plugins are asked once, so that a later explanation agrees with the verdict."""
        asked = self._asked.setdefault(case.message, {})
        if case.user not in asked:
            asked[case.user] = Inquiry(self._waiting, partial(_consult, case))
        return asked[case.user]

    def _came_by(self, message: Message, routes: Sequence[str]) -> bool:
        if not routes:
            return False
        proof = self.proof(message)
        carriers = (*proof.signers, proof.spf_domain if proof.spf == "pass" else "")
        client = proof.client or self.site.perimeter.origin(message).client
        return any(
            client in Networks([route]) if "/" in route else any(within(it, route) for it in carriers)
            for route in routes
        )

    def _proven(self, message: Message) -> bool:
        return bool(self.proof(message).domain)


async def _check(message: Message, envelope: Envelope, plugin: Plugin[Any]) -> Findings | None:
    found = await plugin.check(message, envelope)
    if not isinstance(found, Findings | None):
        raise TypeError(f"it returned {type(found).__name__}, not Findings or None")
    return found


def _adjust(case: Case, plugin: Plugin[Any]) -> list[Adjustment]:
    return checked(plugin.adjust(case))


async def _consult(case: Case, plugin: Plugin[Any]) -> list[Adjustment]:
    return checked(await plugin.consult(case))


def _kinds(settings: Settings) -> dict[str, type[Plugin[Any]]]:
    kinds: dict[str, type[Plugin[Any]]] = {}
    for name, kind in load_plugins([*dict.fromkeys((*settings.plugins, *ALWAYS_ON))]).items():
        if not (isinstance(kind, type) and issubclass(kind, Plugin)):
            raise SpamdError(f'plugin "{name}" is not a subclass of spamd.plugin.Plugin')
        kinds[name] = kind
    return kinds


def _start(name: str, kind: type[Plugin[Any]], settings: Settings, site: Site) -> Guard:
    table = validate(settings.plugins.get(name, {}), kind.table, f"plugins.{name}.")
    try:
        return Guard(name, kind(table, site))
    except SpamdError as error:
        raise SpamdError(f"[plugins.{name}]: {error}") from error
    except Exception as error:
        raise SpamdError(f'plugin "{name}" cannot start: {error!r}') from error


def _overrides(kind: type[Plugin[Any]], hook: str) -> bool:
    return getattr(kind, hook) is not getattr(Plugin, hook)


def _gather(guards: list[Guard], hook: Callable[[Plugin[Any]], Iterable[str]]) -> tuple[str, ...]:
    def texts(plugin: Plugin[Any]) -> list[str]:
        return [str(text)[:MOST_CHARACTERS] for text in islice(hook(plugin), MOST_TEXTS)]

    return tuple(dict.fromkeys(text for guard in guards for text in guard.call(texts) or ()))


MARGIN = 2.0
"""How far past the threshold a decision puts the score."""
MOST_POINTS = 100.0
_MOST_ADJUSTMENTS = 50


def checked(answer: object) -> list[Adjustment]:
    """What a plugin returned, with reasons that are fit for a header."""
    if answer is None or answer == []:
        return []
    answers = answer if isinstance(answer, list | tuple) else [answer]
    return [_fit(it) for it in answers[:_MOST_ADJUSTMENTS]]


def _fit(answer: object) -> Adjustment:
    if not isinstance(answer, Points | Decision):
        raise TypeError(f"it returned {type(answer).__name__}, not Points, Decision or None")
    return replace(answer, reason=re.sub(r"[^A-Z0-9]+", "_", answer.reason.upper())[:60] or "PLUGIN")


def adjusted(verdict: Verdict, adjustments: Sequence[Adjustment]) -> Verdict:
    decisions = []
    for adjustment in adjustments:
        if isinstance(adjustment, Points):
            points = max(-MOST_POINTS, min(float(adjustment.points), MOST_POINTS))
            verdict = verdict.adjusted(adjustment.reason, points)
        else:
            decisions.append(adjustment)
    if not decisions:
        return verdict
    final = max(decisions, key=lambda decision: (decision.explicit, not decision.spam))
    score = max(verdict.score, REQUIRED + MARGIN) if final.spam else min(verdict.score, REQUIRED - MARGIN)
    if score == verdict.score and any(name == final.reason for name, _ in verdict.reasons):
        return verdict
    return verdict.adjusted(final.reason, score - verdict.score)
