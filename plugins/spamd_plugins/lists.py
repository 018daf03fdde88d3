"""Allow and block lists, by the From address or its domain.

A user's lists come before the site's. Within either, the most exact entry counts.
"""

from collections.abc import Iterator
from typing import Annotated

from msgspec import field

from spamd.plugin import Case, Decision, Meta, Plugin, Site, SpamdError, Table

_MOST_LABELS = 20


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
    """Plugin: allow and block senders."""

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
        self._site = _read(settings, site, {})
        self._users: dict[str | None, dict[str, bool]] = {}
        for name, entries in settings.users.items():
            if (user := site.user_for(name)) is None:
                raise SpamdError(f'"{name}" is no user by the setting "maildir", which must have {{user}}')
            _read(entries, site, self._users.setdefault(user, {}))

    def adjust(self, case: Case) -> Decision | None:
        names = list(_names(case.message.sender))
        for blocks in (self._users.get(case.user, {}), self._site):
            for name in names:
                if blocks.get(name):
                    return Decision("BLOCK_LIST", spam=True, explicit=True)
                if name in blocks and case.sender_proven():
                    return Decision("ALLOW_LIST", spam=False, explicit=True)
        return None


def _read(entries: Entries, site: Site, blocks: dict[str, bool]) -> dict[str, bool]:
    """Add to `blocks` whether each name is blocked."""
    if entries.allow and not site.proves_senders:
        raise SpamdError("an allow list needs [plugins.authentication], since anyone can forge a From")
    for blocked, written in ((False, entries.allow), (True, entries.block)):
        for entry in written:
            name = entry.strip().lower().removeprefix("*").lstrip("@.")
            if not name or name.endswith("@") or any(char in name for char in "*<>, "):
                raise SpamdError(f'"{entry}" is neither an address nor a domain')
            if blocks.setdefault(next(_names(name)), blocked) != blocked:
                raise SpamdError(f'"{entry}" is both allowed and blocked')
    return blocks


def _names(address: str) -> Iterator[str]:
    """The address, its domain, and the domains above that, spelt as in the DNS."""
    local, _, domain = address.rstrip(".").rpartition("@")
    labels = [
        label if label.isascii() else "xn--" + label[:63].encode("punycode").decode()
        for label in domain.split(".")[-_MOST_LABELS:]
    ]
    if local:
        yield f"{local}@{'.'.join(labels)}"
    for start in range(len(labels)):
        yield ".".join(labels[start:])
