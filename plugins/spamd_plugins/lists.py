"""Allow and block lists, by the From address or its domain: those of the settings, and those in the state.

A user's lists come before the site's. Within either, the most exact entry counts.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Annotated

from msgspec import field

from spamd.plugin import (
    Adjustment,
    Case,
    Decision,
    ListEntry,
    Meta,
    Plugin,
    Points,
    Site,
    SpamdError,
    Table,
    listings,
)

Index = dict[tuple[str | None, str], list[ListEntry]]


class Entries(Table, frozen=True):
    allow: Annotated[
        tuple[str, ...],
        Meta(
            description="Addresses and domains whose mail is ham. A domain covers its subdomains. An entry "
            "counts only if [plugins.authentication] proves the sender.",
            examples=[["ada@example.org", "example.com"]],
        ),
    ] = ()
    block: Annotated[
        tuple[str, ...],
        Meta(description="Addresses and domains whose mail is spam.", examples=[["example.net"]]),
    ] = ()


class Settings(Entries, frozen=True):
    """Plugin: allow and block senders here, besides those of `spamd allow` and `spamd block`."""

    users: Annotated[
        dict[str, Entries],
        Meta(
            description="Lists for single users, which come before those above.",
            examples=[{"bruno@example.org": {"block": ["news@example.com"]}}],
        ),
    ] = field(default_factory=dict)


class Lists(Plugin[Settings]):
    table = Settings

    def __init__(self, settings: Settings, site: Site) -> None:
        super().__init__(settings, site)
        self._site = site
        self.written = list(_read(settings, None))
        """The entries in the settings."""
        for name, entries in settings.users.items():
            if (user := site.user_for(name)) is None:
                raise SpamdError(f'"{name}" is no user by the setting "maildir", which must have {{user}}')
            self.written += _read(entries, user)
        if any(it.allow for it in self.written) and not site.proves_senders:
            raise SpamdError("an allow list needs [plugins.authentication], since anyone can forge a From")
        self._written = _index(self.written)
        for (_, entry), alike in self._written.items():
            if len({it.allow for it in alike}) > 1:
                raise SpamdError(f'"{entry}" is both allowed and blocked')
        self._indexed: tuple[Sequence[ListEntry], Index] = ((), self._written)

    def adjust(self, case: Case) -> list[Adjustment]:
        stored, index = self._indexed
        if stored is not (current := self._site.listings()):
            self._indexed = _, index = current, self._written | _index(current)
        if not index:
            return []
        missed: list[Adjustment] = []
        entries = list(listings.covering(case.message.sender))
        for alike in (index.get((user, entry)) for user in (case.user, None) for entry in entries):
            if not alike:
                continue
            if not alike[0].allow:
                return [*missed, Decision("BLOCK_LIST", spam=True, explicit=True)]
            routes = [it.route for it in alike if it.route]
            if case.sender_proven() or self._site.came_by(case.message, routes):
                return [Decision("ALLOW_LIST", spam=False, explicit=True)]
            why = (
                "OTHER_ROUTE" if routes else "UNPROVEN" if self._site.proves_senders else "NO_AUTHENTICATION"
            )
            missed = missed or [Points(f"ALLOW_{why}", 0.0)]
        if case.user is None and not missed and (envelope := case.message.envelope):
            users = set(map(self._site.user_for, envelope.recipients))
            if any(it.allow for user in users for entry in entries for it in index.get((user, entry), ())):
                return [Points("ALLOW_SHARED_VERDICT", 0.0)]
        return missed


def _read(entries: Entries, user: str | None) -> Iterator[ListEntry]:
    for allow, written in ((True, entries.allow), (False, entries.block)):
        yield from (ListEntry(listings.parse_entry(entry), allow, user) for entry in written)


def _index(listed: Sequence[ListEntry]) -> Index:
    index: Index = defaultdict(list)
    for it in listed:
        index[it.user, it.entry].append(it)
    return dict(index)
