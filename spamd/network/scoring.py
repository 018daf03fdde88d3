"""What the protocols of SpamAssassin and Rspamd share: a score with rules that add up to it, and the request
fields and actions that Rspamd has both in HTTP and in its dialect of spamc's protocol."""

import re
from collections import defaultdict

from spamd.envelope import Envelope
from spamd.filter.actions import Action, shown
from spamd.mailstore.mailboxes import Mailboxes
from spamd.network.listener import client_address

_ADDRESS = re.compile(r'(?>"[^"]*+"|[^\s<>,"])++')

Fields = list[tuple[str, str]]
"""A request's header fields, with their names in lower case."""


def action_score(action: Action) -> float:
    """Clients act on the score. While we only observe, or if judging failed, it must leave the mail alone."""
    return action.verdict.score if action.verdict and action.verdict.spam == action.junk else 0.0


def rules(action: Action) -> list[tuple[str, float, str]]:
    """A name, points and a description for each. To one decimal, the points add up to the score as shown."""
    if not action.verdict:
        return []
    points: dict[str, float] = defaultdict(float)
    for name, added in action.verdict.reasons:
        points[re.sub(r"\W", "_", name, flags=re.ASCII)] += round(added, 1)
    rest = float(shown(action_score(action))) - sum(points.values())
    return [
        ("3LM", round(rest, 1) or 0.0, "The model that the site's users have trained"),
        *((name, round(added, 1) or 0.0, "Added to the model's score") for name, added in points.items()),
    ]


def action_name(action: Action) -> str:
    if action.refuse:
        return "reject"
    return "rewrite subject" if action.subject_tag else "add header" if action.junk else "no action"


def envelope_of(fields: Fields) -> Envelope:
    told = dict(fields)
    recipients = (it for name, value in fields if name == "rcpt" for it in _ADDRESS.findall(value))
    return Envelope(
        "rspamd",
        client_address(told.get("ip", "")),
        told.get("helo", ""),
        told["from"].strip("<> ") if "from" in told else None,
        tuple(recipients),
        told.get("user", ""),
        told.get("queue-id", ""),
    )


def user_of(fields: Fields, envelope: Envelope, mailboxes: Mailboxes) -> str | None:
    """Whom Deliver-To names, or else the one user that all recipients are."""
    named = dict(fields).get("deliver-to", "").strip("<> ")
    users = set(map(mailboxes.user_for, [named] if named else envelope.recipients or [""]))
    return users.pop() if len(users) == 1 else None
