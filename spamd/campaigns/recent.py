"""The campaigns in the history of verdicts. This takes about a second, so keep it off the delivery path."""

from collections.abc import Sequence

from spamd.campaigns.clusters import cluster
from spamd.campaigns.grouping import Campaign, describe
from spamd.filter.state import State
from spamd.store import lessons, verdicts
from spamd.store.database import Database
from spamd.store.verdicts import Entry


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


def _in_junk(database: Database, deliveries: Sequence[Entry]) -> list[bool]:
    """Where the watcher last saw each; or else what its user last called it; or else its verdict."""
    if not deliveries:
        return []
    identities = list({entry.identity for entry in deliveries})
    said = [(it.identity, it.user, it.spam) for it in lessons.last_labels(database, identities).values()]
    known: dict[tuple[bytes, str | None], bool] = {}
    for identity, user, junked in (*said, *verdicts.junked(database, identities)):
        # A shared verdict names no user, so anyone's copy speaks for it.
        known[identity, user] = known[identity, None] = junked
    return [known.get((entry.identity, entry.user), entry.spam) for entry in deliveries]
