"""A verdict as the clients of SpamAssassin and Rspamd expect it: a score, and rules that add up to it."""

import re
from collections import defaultdict

from spamd.filter.actions import Action, shown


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
