"""What the page shows, as data for JSON. Each function waits for the database."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from spamd.campaigns.recent import recent_campaigns
from spamd.lesson import SITE
from spamd.mail.printable import printable
from spamd.state.state import State
from spamd.state.trial import compare
from spamd.state.undo import Undone
from spamd.store import health, journal, search, tallies, undos, verdicts
from spamd.store.overview import Overview
from spamd.store.overview import overview as status
from spamd.tickets.finding import describe
from spamd.verdict import REQUIRED, label

Json = dict[str, Any]

_COUNTS = {
    "ham": "verdict.ham",
    "spam": "verdict.spam",
    "to_ham": "correction.ham",
    "to_spam": "correction.spam",
}


def overview(state: State, hours: int, since: float | None) -> Json:
    """Counts are kept by the hour, so a period begins with a whole one, as it does for `spamd status`."""
    now, database, settings = time.time(), state.database, state.settings
    start = tallies.period_start(now, hours) if since is None else tallies.period_start(since, 1)
    start = max(start, tallies.period_start(now, 24 * verdicts.HOURLY_DAYS))
    site = status(database, now)
    by_hour = tallies.by_hour(database, start)
    mail = {user or SITE: counts for user, counts in verdicts.by_user(database, start).items()}
    corrections = journal.corrections_by_user(database, start)
    users = [
        {"user": user}
        | dict(zip(_COUNTS, (*mail.get(user, (0, 0)), *corrections.get(user, (0, 0))), strict=True))
        for user in sorted({*mail, *corrections})
    ]
    return {
        "time": now,
        "since": start,
        "mode": settings.mode,
        "required": REQUIRED,
        "keep_days": settings.history.keep_days,
        "problems": health.problems(database, now),
        "ever_judged": site.judged.ham + site.judged.spam,
        "advice": list(_advice(site)),
        "hours": [
            {"time": hour} | {name: counts[event] for name, event in _COUNTS.items()}
            for hour, counts in by_hour.items()
        ],
        "scores": [{"score": score, "count": n} for score, n in verdicts.histogram(database, start).items()],
        "users": users,
        "trial": compare(database) if settings.mode == "observe" else None,
    }


def past_verdicts(state: State, query: search.Query, limit: int, numbers: Sequence[int]) -> Json:
    """With `numbers`, those verdicts and no others. `next` is where the following page begins."""
    rows = (
        search.numbered(state.database, numbers) if numbers else search.find(state.database, query, limit + 1)
    )
    page = rows[:limit]
    following = f"{page[-1].time!r}_{page[-1].seq}" if len(rows) > limit else None
    return {"verdicts": describe(state.database, page), "next": following}


def campaigns(state: State) -> Json:
    return {
        "time": time.time(),
        "window": state.settings.campaigns.window,
        "campaigns": recent_campaigns(state),
    }


def undone(state: State, user: str, outcome: Undone) -> Json:
    """What an undo would take back or has taken back, and the user's undos that can themselves be."""
    counts = Counter((it.kind, label(it.spam)) for it in outcome.lessons)
    return {
        "lessons": [{"kind": kind, "label": to, "count": n} for (kind, to), n in sorted(counts.items())],
        "listed": [
            {"time": it.time, "kind": it.kind, "label": label(it.spam), "subject": printable(it.subject)}
            for it in reversed(outcome.lessons)
        ],
        "too_old": len(outcome.too_old),
        "preview": outcome.token,
        "undo": outcome.id,
        "undos": [it._asdict() for it in undos.listed(state.database) if it.user == user],
    }


def _advice(site: Overview) -> Iterator[str]:
    """The steps that a new site has still to take."""
    if not (site.judged.ham or site.judged.spam):
        yield "No mail has come yet. Add the lines that `spamd setup` prints, and send a message."
    if not site.learned.spam:
        if any(it.mailboxes for it in site.watching):
            yield "It knows no spam yet, so nearly all mail passes. Drag spam into Junk in a mail client."
        else:
            yield "It watches no mailbox, so dragging mail teaches it nothing. Set `maildir` or `[[imap]]`."
        yield "If you have sorted mail, give it a start: `spamd train --ham PATH --spam PATH`."
    if not (site.judged.ham or site.judged.spam):
        yield "Run `spamd doctor` to check the set-up."
