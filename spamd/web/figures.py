"""What the page shows, as data for JSON. Each function waits for the database."""

import time
from typing import Any

from spamd.campaigns.recent import recent_campaigns
from spamd.filter.explanation import Clue
from spamd.mail.printable import printable
from spamd.state.state import State
from spamd.store import journal, reports, tallies, verdicts
from spamd.verdict import REQUIRED, label

Json = dict[str, Any]

MOST_CAMPAIGNS = 100

_COUNTS = {
    "ham": "verdict.ham",
    "spam": "verdict.spam",
    "to_ham": "correction.ham",
    "to_spam": "correction.spam",
}


def overview(state: State, hours: int) -> Json:
    now = time.time()
    since = (now // tallies.HOUR - hours + 1) * tallies.HOUR
    database = state.database
    mail, corrections = verdicts.by_user(database, since), journal.corrections_by_user(database, since)
    users = [
        {"user": user}
        | dict(zip(_COUNTS, (*mail.get(user, (0, 0)), *corrections.get(user, (0, 0))), strict=True))
        for user in sorted(filter(None, {*mail, *corrections}))
    ]
    problems = [report.describe() for report in reports.watching(database, now) if report.problem]
    return {
        "time": now,
        "since": since,
        "mode": state.settings.mode,
        "required": REQUIRED,
        "problems": list(filter(None, [database.trouble, *problems])),
        "hours": [
            {"time": hour} | {name: counts[event] for name, event in _COUNTS.items()}
            for hour, counts in tallies.by_hour(database, since).items()
        ],
        "scores": [{"score": score, "count": n} for score, n in verdicts.histogram(database, since).items()],
        "users": users,
    }


def recent_verdicts(state: State, limit: int, user: str | None) -> Json:
    entries = verdicts.recent(state.database, limit, user)
    return {"verdicts": [_verdict(entry) for entry in entries]}


def campaigns(state: State) -> Json:
    return {"campaigns": recent_campaigns(state)[:MOST_CAMPAIGNS]}


def _verdict(entry: verdicts.VerdictRow) -> Json:
    return {
        "time": entry.time,
        "user": entry.user,
        "way": entry.way,
        "verdict": label(entry.spam),
        "score": entry.score,
        "reasons": entry.reasons.split(",") if entry.reasons else [],
        "sender": entry.sender,
        "subject": entry.subject,
        "clues": [Clue(kind, printable(text), points) for kind, text, points in entry.why],
    }
