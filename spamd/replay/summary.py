"""A replay's figures as rows for people and as JSON."""

from typing import Any

from spamd.replay.measures import Estimate

_TITLES = {
    "ham_misfiled_percent": "Ham misfiled, %",
    "spam_missed_percent": "Spam missed, %",
    "lam_percent": "lam%",
    "one_minus_roca_percent": "(1-ROCA)%",
    "spam_missed_percent_at_0_1": "Spam missed at 0.1% ham misfiled, %",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
}


def rows(counts: dict[str, int], estimates: dict[str, Estimate]) -> list[tuple[str, str, str]]:
    """A title, a figure and a remark for each measure."""
    table = [
        ("Messages", f"{counts['messages']:,}", f"{counts['ham']:,} ham, {counts['spam']:,} spam"),
        ("Errors", f"{counts['errors']:,}", ""),
        ("Ham misfiled", f"{counts['ham_misfiled']:,}", ""),
        (
            "Ham misfiled on first contact",
            f"{counts['first_contacts_misfiled']:,}",
            f"of {counts['first_contacts']:,} from a new sender or list",
        ),
        ("Spam missed", f"{counts['spam_missed']:,}", ""),
    ]
    for name, title in _TITLES.items() if estimates else ():
        value, low, high = estimates[name]
        table.append((title, f"{value:.4f}", f"95%: {low:.4f} to {high:.4f}"))
    return table


def as_dict(counts: dict[str, int], estimates: dict[str, Estimate]) -> dict[str, Any]:
    """Measures that need both classes are None where one is absent."""
    values = {name: estimates[name].value if estimates else None for name in _TITLES}
    return {**counts, **values, "intervals": {name: [e.low, e.high] for name, e in estimates.items()}}
