"""The plugin: it gathers the results, proves senders, and junks what a domain disowns."""

import socket
from collections.abc import Iterator
from typing import Annotated
from weakref import WeakKeyDictionary

from spamd.plugin import (
    Adjustment,
    Case,
    Decision,
    Envelope,
    Findings,
    Message,
    Meta,
    Origin,
    Plugin,
    Points,
    Proof,
    Site,
    SpamdError,
    Table,
    domains,
)
from spamd_plugins.authentication import forwarders, results
from spamd_plugins.authentication.report import Report, authors_of
from spamd_plugins.authentication.results import Claim, Result

_SPARE_SECONDS = 3.0
"""For checking signatures, once the lookups have ended."""


class Settings(Table, frozen=True):
    """Plugin: prove senders by SPF, DKIM and DMARC, and junk forgeries. It needs `verify` or `hosts`."""

    verify: Annotated[
        bool,
        Meta(
            description="Check SPF, DKIM, DMARC and ARC here, and write Authentication-Results.",
            examples=[True],
        ),
    ] = False
    hosts: Annotated[
        tuple[str, ...],
        Meta(
            description="The names with which your own servers begin Authentication-Results. With `verify`, "
            "ours are written under the first; unset, under this machine's name.",
            examples=[["mx.example.org"]],
        ),
    ] = ()
    stripping_hosts: Annotated[
        tuple[str, ...],
        Meta(
            description="Those of `hosts` that remove any Authentication-Results that arrives under their "
            "name. Theirs is believed even where a sender's could stand: right below their Received, "
            "or in a milter."
        ),
    ] = ("mx.google.com",)
    forwarders: Annotated[
        tuple[str, ...],
        Meta(
            description="Domains or networks of mailing lists and forwarders. Mail that fails DMARC after "
            "passing through one is left to the model.",
            examples=[["lists.example.net"]],
        ),
    ] = ()


class Authentication(Plugin[Settings]):
    table = Settings
    eager = True

    def __init__(self, settings: Settings, site: Site) -> None:
        super().__init__(settings, site)
        hosts = [domains.canonical(host.strip()) for host in settings.hosts if host.strip()]
        if not hosts and not settings.verify:
            raise SpamdError(
                'set "verify = true", or name in "hosts" the servers whose Authentication-Results are trusted'
            )
        self._site = site
        self._name = hosts[0] if hosts else domains.canonical(socket.gethostname())
        self._hosts = set(hosts)
        self._stripping = {domains.canonical(host.strip()) for host in settings.stripping_hosts}
        self._forwarders = forwarders.Forwarders(settings.forwarders)
        self._reports: WeakKeyDictionary[Message, tuple[object, Report]] = WeakKeyDictionary()
        self.deadline = site.dns.seconds + _SPARE_SECONDS
        self._verifier = None
        if settings.verify:
            from spamd_plugins.authentication.verifier import Verifier  # Slow to import.

            self._verifier = Verifier(site.dns, site.perimeter, self._hosts)

    async def check(self, message: Message, envelope: Envelope) -> Findings:
        authors = authors_of(message)
        if self._verifier:
            origin, found = await self._verifier.verify(message, authors)
            # With no border in the header, nothing in it is known to be our hosts' work.
            kept = [it for it in self._claims(message, origin) if origin.border and it.host in self._hosts]
            add: tuple[tuple[str, str], ...] = ((results.FIELD, results.write(self._name, found)),)
        else:
            origin = self._site.perimeter.origin(message, self._hosts)
            kept = self._claims(message, origin)
            found, add = self._believed(kept), ()
        drop = results.to_remove(message, {self._name, *self._hosts}, [it.number for it in kept])
        return Findings(self._report_on(message, authors, origin, found).facts, add, drop)

    def terms(self, message: Message) -> Iterator[str]:
        return self._report(message).terms()

    def proof(self, message: Message) -> Proof:
        return self._report(message).proof

    def ham_notes(self, message: Message) -> Iterator[str]:
        mail_from = self._site.perimeter.origin(message, self._hosts).mail_from
        return forwarders.notes(message, self._report(message), mail_from or "")

    def adjust(self, case: Case) -> Adjustment | None:
        report = self._report(case.message)
        if report.proof.ours or report.proof.domain:
            return None
        if any(it.is_enforced_failure for it in report.results):
            reason = "DMARC_FAIL"
        elif self._forges_ours(case, report):
            reason = "FORGED_OWN_DOMAIN"
        else:
            return None
        if self._forwarders.carried(case, report):
            return Points("KNOWN_FORWARDER", 0.0)
        return Decision(reason, spam=True)

    def _forges_ours(self, case: Case, report: Report) -> bool:
        own = self._site.own_domains(case.message, case.user)
        if not report.is_disowned or not any(map(own.covers, authors_of(case.message))):
            return False
        if self._site.perimeter.origin(case.message, self._hosts).fetched:
            return False  # The recipient's domain is then a provider's, which strangers share.
        # The user's own mail, come back from a list or an alias. [plugins.correspondents] notes its id.
        return not (
            case.noted(case.message.header("message-id").strip()) and b"list-id" in case.message.first
        )

    def _report(self, message: Message) -> Report:
        """As recorded on arrival, or else from the header. It never asks the DNS."""
        findings, report = self._reports.get(message, (None, None))
        if report is None or findings is not message.findings:
            report = Report.recorded(message.findings or ())
            if report is None:
                origin = self._site.perimeter.origin(message, self._hosts)
                found = self._believed(self._claims(message, origin))
                report = self._report_on(message, authors_of(message), origin, found)
            self._reports[message] = message.findings, report
        return report

    def _claims(self, message: Message, origin: Origin) -> list[Claim]:
        return list(results.claims(message, origin, {self._name, *self._hosts}, self._stripping))

    def _believed(self, claims: list[Claim]) -> list[Result]:
        """With `verify`, no other program need be writing under our name, so only our own field counts."""
        return results.merged([it.value for it in claims if it.tagged or it.host in self._hosts])

    def _report_on(self, message: Message, authors: list[str], origin: Origin, found: list[Result]) -> Report:
        single = len(authors) == 1 and sum(name == b"from" for name, _ in message.fields) == 1
        author = authors[0] if single and " " not in authors[0] else ""
        way = "inside" if origin.ours else "outside" if origin.outside_client else "unknown"
        if origin.ours and author:
            # A login vouches for the site's domains, and not for whatever else a user writes in From.
            login = domains.domain_of(message.envelope.login) if message.envelope else ""
            own = self._site.own_domains(message, None)
            if own.covers(author) or domains.registered(author) in map(
                domains.registered, (login, self._name)
            ):
                way = "own"
        return Report(author, found, way, origin.outside_client)
