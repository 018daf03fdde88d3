"""The allow and block lists in the state: changing them, saying what an entry will do, and following them."""

import shlex
import time
from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from spamd.errors import SpamdError
from spamd.filter.filter import Filter
from spamd.mail.domains import readable, registered
from spamd.mail.listings import ListEntry, covering, parse_entry, parse_route
from spamd.mail.printable import printable
from spamd.mailstore.mailboxes import Mailboxes
from spamd.store import lists
from spamd.store.database import Database
from spamd.terms.origin import is_free_mail

USUAL = "usual"
"""In place of a route: the one by which most of the sender's mail has come."""
_FORGED = {"DMARC_FAIL", "FORGED_OWN_DOMAIN"}
"""The route of mail with these reasons is never offered."""
_FEWEST_FOR_A_RELAY = 10
"""So many sender domains by one network, and most of all mail, show it to be the site's own relay."""


class StoredLists:
    def __init__(self, database: Database, filter: Filter) -> None:
        self._database = database
        self._filter = filter
        self._loaded: tuple[int, tuple[ListEntry, ...]] = (0, ())
        filter.plugins.listings = lambda: self._loaded[1]

    def follow(self) -> None:
        """Put in force what any process has changed."""
        if (version := lists.version(self._database)) != self._loaded[0]:
            self._loaded = version, lists.read(self._database)

    def entries(self, user: str | None = None) -> list[ListEntry]:
        """All, or those that apply to one user."""
        self.follow()
        return [it for it in self._loaded[1] if user is None or it.user in (user, None)]

    def add(self, entry: str, allow: bool, user: str | None = None, route: str = "") -> str:
        """Returns what the entry will do, in sentences. Raises SpamdError if it is malformed or unsafe."""
        entry, user = parse_entry(entry), user or None
        if route and not allow:
            raise SpamdError("a block entry has no route: it covers the sender's mail wherever it comes from")
        listing = ListEntry(entry, allow, user, self._route(entry, user, route) if route else "", time.time())
        before = self.entries()
        lists.add(self._database, listing)
        self.follow()
        return " ".join(self._describe(listing, before))

    def remove(self, entry: str, allow: bool, user: str | None = None, route: str = "") -> str:
        listing = ListEntry(parse_entry(entry), allow, user or None, parse_route(route) if route else "")
        only_user = Mailboxes.of(self._filter.settings).only_user
        owners = {listing.user, only_user, None} if only_user else {listing.user}
        removals = (lists.remove(self._database, replace(listing, user=owner)) for owner in owners)
        if not self._database.exists or not sum(removals):
            others = [_place(it) for it in self.entries() if it.entry == listing.entry]
            hint = f"; it is on {' and '.join(dict.fromkeys(others))}" if others else ""
            raise SpamdError(f"{_shown(listing.entry)} is not on {_place(listing)} in the state{hint}")
        self.follow()
        return f"Removed {_shown(listing.entry)} from {_place(listing)}."

    def obstacle(self, listing: ListEntry) -> str:
        """Why an allow entry will not work, and the cure. Empty if nothing is known against it."""
        alike = [it for it in self.entries() if (it.entry, it.user) == (listing.entry, listing.user)]
        if not listing.allow or any(it.route for it in (listing, *alike)):
            return ""
        seen = lists.deliveries(self._database, listing.user, listing.entry, 20)
        if any(it.proven for it in seen):
            return ""
        whose = f" --user {shlex.quote(printable(listing.user))}" if listing.user else ""
        usual = _usual(seen)
        entry, route = shlex.quote(listing.entry), shlex.quote(usual or "NETWORK")
        command = f"`spamd allow {entry}{whose} --route {route}`"
        cure = f"allow the sender by {'its usual route' if usual else 'the route of its mail'}: {command}."
        # This command may have been given the state alone, without the daemon's settings.
        if not self._filter.plugins.site.proves_senders and not any(
            it.proven for it in lists.deliveries(self._database)
        ):
            return (
                "It has no effect yet: anyone can forge a From, and nothing here proves senders. "
                f"Set `verify = true` in [plugins.authentication], or {cure}"
            )
        if seen:
            return f"It would not have applied to this sender's recent, unproven mail. You can {cure}"
        return ""

    def _route(self, entry: str, user: str | None, written: str) -> str:
        if written.strip().lower() == USUAL:
            written = _usual(lists.deliveries(self._database, user, entry))
            if not written:
                raise SpamdError(f"no usual route of {_shown(entry)} is known; name a network or a domain")
        route, everything = parse_route(written), lists.deliveries(self._database)
        senders = [registered(it.sender.rpartition("@")[2]) for it in everything if it.route == route]
        if len(set(senders)) >= _FEWEST_FOR_A_RELAY and 2 * len(senders) > len(everything):
            raise SpamdError(
                f"most of your mail comes by {route}, so a forger's would too; "
                'if that is your own relay, add its address to "relays" in [site]'
            )
        return route

    def _describe(self, listing: ListEntry, before: list[ListEntry]) -> Iterator[str]:
        entry = listing.entry
        senders = _shown(entry) if "@" in entry else f"every address at or under {_shown(entry)}"
        whom = printable(listing.user) if listing.user else "anyone"
        if not listing.allow:
            yield f"Blocked: mail to {whom} from {senders} is now spam."
        else:
            by_route = f"it comes by {listing.route}, or " if listing.route else ""
            yield f"Allowed: mail to {whom} from {senders} is ham when {by_route}SPF or DKIM proves it."
        if is_free_mail(entry):
            yield "Anyone can get an address there, so this covers millions of strangers."
        opposite = [it for it in before if it.allow != listing.allow]
        if any((it.entry, it.user) == (entry, listing.user) for it in opposite):
            yield f"This replaces its {'block' if listing.allow else 'allow'} entry."
        if ahead := [it for it in opposite if _comes_before(it, listing)]:
            more = f", and {len(ahead) - 1} more" if len(ahead) > 1 else ""
            yield f"Another entry comes first: {_shown(ahead[0].entry)} on {_place(ahead[0])}{more}."
        if obstacle := self.obstacle(listing):
            yield obstacle


def _usual(seen: list[lists.SeenDelivery]) -> str:
    """The route of most of these. Where two are as common, one may be a forger's, so neither is taken."""
    routes = Counter(it.route for it in seen if it.route and not _FORGED & set(it.reasons.split(",")))
    return next((route for route, count in routes.most_common(1) if 2 * count > routes.total()), "")


def _comes_before(other: ListEntry, listing: ListEntry) -> bool:
    within = listing.entry in covering(other.entry)
    if other.user == listing.user:
        return within and other.entry != listing.entry
    return listing.user is None and (within or other.entry in covering(listing.entry))


def _place(listing: ListEntry) -> str:
    owner = printable(listing.user) if listing.user else "the site"
    by_route = f" by {listing.route}" if listing.route else ""
    return f"{owner}'s {'allow' if listing.allow else 'block'} list{by_route}"


def _shown(entry: str) -> str:
    in_unicode = readable(entry.rpartition("@")[2])
    return printable(entry if in_unicode.isascii() else f"{entry} ({in_unicode})")
