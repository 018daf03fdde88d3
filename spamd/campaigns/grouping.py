"""Campaigns as people are shown them: groups of like deliveries, with those that may hide mistakes first."""

from collections.abc import Sequence

from msgspec import Struct

from spamd.store.verdicts import Entry


class Campaign(Struct, frozen=True):
    size: int
    junk: int
    """How many of its deliveries are in Junk now."""
    junk_share: float
    split: bool
    """Some are in Junk and some are not."""
    users: int
    first_seen: float
    last_seen: float
    subject: str
    """This and the sender are those of the latest delivery."""
    sender: str


def describe(deliveries: Sequence[Entry], junk: int) -> Campaign:
    size, latest = len(deliveries), max(deliveries, key=lambda entry: entry.time)
    return Campaign(
        size=size,
        junk=junk,
        junk_share=junk / size,
        split=0 < junk < size,
        users=len({entry.user for entry in deliveries}),
        first_seen=min(entry.time for entry in deliveries),
        last_seen=latest.time,
        subject=latest.subject,
        sender=latest.sender,
    )
