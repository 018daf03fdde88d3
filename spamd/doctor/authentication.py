"""Whether senders can be proven, and whether the allow lists can work. It makes no DNS query."""

from collections import Counter
from collections.abc import Iterator

from spamd.doctor.finding import Finding
from spamd.errors import SpamdError
from spamd.filter.filter import Filter
from spamd.settings.root import Settings
from spamd.state.lists import StoredLists
from spamd.store import lists
from spamd.store.database import Database

_VERIFY = "Set `verify = true` in [plugins.authentication]."
_HOSTS = (
    "In [plugins.authentication], set `hosts` to the name with which your provider begins its "
    "Authentication-Results, or else `verify = true`."
)
_ENOUGH = 50
"""So many verdicts show what is usual at a site. Most mail of today is signed."""
_MOST_ENTRIES = 100
"""The newest are looked into, since each takes a search of the history."""


def check_senders(settings: Settings, database: Database) -> Iterator[Finding]:
    try:
        filter = Filter(settings)
    except SpamdError as error:
        yield Finding("plugins", "problem", f"The daemon cannot start: {error}.", "Mend that table.")
        return
    yield _authentication(settings, lists.deliveries(database))
    stored = StoredLists(database, filter)
    newest = sorted(stored.entries(), key=lambda it: -it.time)
    written = getattr(filter.plugins.running.get("lists"), "written", [])
    for listing in [it for it in (*newest, *written) if it.allow][:_MOST_ENTRIES]:
        if obstacle := stored.obstacle(listing):
            yield Finding("lists", "problem", f"The allow entry {listing.entry} does not work.", obstacle)


def _authentication(settings: Settings, recent: list[lists.SeenDelivery]) -> Finding:
    table = settings.plugins.get("authentication")
    if table is None:
        text = "Senders are not checked, so mail with a forged From, even one of your own, can pass."
        at_provider = settings.imap and not any(entry.is_master for entry in settings.imap)
        return Finding("authentication", "note", text, _HOSTS if at_provider else _VERIFY)
    if table.get("verify"):
        routes = Counter(it.route for it in recent)
        for route, count in routes.most_common(1) if len(recent) >= _ENOUGH else ():
            senders = {it.sender.rpartition("@")[2] for it in recent if it.route == route}
            if count > 0.9 * len(recent) and 2 * len(senders) >= _ENOUGH:
                text = f"Nearly all mail comes by {route or 'no known host'}, so SPF is of no use."
                cure = 'If a gateway takes your mail first, add its address to "relays" in [site].'
                return Finding("authentication", "note", text, cure)
        return Finding("authentication", "ok", "SPF, DKIM, DMARC and ARC are checked here.")
    cure = f'{_VERIFY} Or list in "stripping_hosts" those that remove results arriving under their name.'
    if len(recent) >= _ENOUGH and not any(it.proven for it in recent):
        text = f"None of the last {len(recent):,} senders was proven by the results of your hosts."
        return Finding("authentication", "problem", text, cure)
    if settings.milter and "stripping_hosts" not in table:
        text = "A milter cannot tell your hosts' Authentication-Results from a sender's, so it believes none."
        return Finding("authentication", "problem", text, cure)
    return Finding("authentication", "note", "Senders are proven only by the results of your hosts.", _VERIFY)
