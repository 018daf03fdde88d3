"""The campaigns in the history of verdicts. Finding them takes about a second."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from spamd.campaigns.clusters import cluster
from spamd.state.state import State
from spamd.store import journal, records, verdicts
from spamd.store.database import Database
from spamd.store.verdicts import VerdictRow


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
    senders: int
    recipients: list[str]
    """The users who got it, those with most copies first."""
    verdicts: list[int]
    """The numbers of its deliveries in the history, newest first."""


def describe(deliveries: Sequence[VerdictRow], junk: int) -> Campaign:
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
        senders=len({entry.sender for entry in deliveries}),
        recipients=[user for user, _ in Counter(it.user for it in deliveries).most_common() if user],
        verdicts=[it.seq for it in sorted(deliveries, key=lambda it: it.time, reverse=True)],
    )


def recent_campaigns(state: State, user: str | None = None) -> list[Campaign]:
    """Of all mail, or of one user's. Those split between Junk and elsewhere come first, then the largest."""
    newest_first = verdicts.recent(state.database, state.settings.campaigns.window, user)
    # A message that was deferred and sent again has two verdicts, but is one delivery.
    deliveries = list({(it.identity, it.user): it for it in reversed(newest_first) if it.sketch}.values())
    junked = _in_junk(state.database, deliveries)
    campaigns = [
        describe([deliveries[n] for n in members], sum(junked[n] for n in members))
        for members in cluster([entry.sketch for entry in deliveries])
    ]
    return sorted(campaigns, key=lambda it: (it.split, it.size, it.last_seen), reverse=True)


def _in_junk(database: Database, deliveries: Sequence[VerdictRow]) -> list[bool]:
    """Where the watcher last saw each; or else what its user last called it; or else its verdict."""
    if not deliveries:
        return []
    identities = list({entry.identity for entry in deliveries})
    said = [(it.identity, it.user, it.spam) for it in journal.last_labels(database, identities).values()]
    seen = [
        (it.identity, it.user, it.junked)
        for it in records.places(database, identities)
        if it.junked is not None
    ]
    known: dict[tuple[bytes, str | None], bool] = {}
    for identity, user, junked in (*said, *seen):
        # A shared verdict names no user, so anyone's copy speaks for it.
        known[identity, user] = known[identity, None] = junked
    return [known.get((entry.identity, entry.user), entry.spam) for entry in deliveries]
