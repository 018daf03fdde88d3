"""The configuration lines of the set-up pages, so that the tests run what administrators copy."""

import re
import tomllib
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def lines(page, heading, file, places):
    """The block under a heading that opens with a file's name, or "". `places` has our paths and ports."""
    section = (
        (DOCS / f"{page if page == 'several-hosts' else 'setup-' + page}.md")
        .read_text()
        .split(f"\n## {heading}\n")[1]
        .split("\n## ")[0]
    )
    block = re.search(rf"^# [^\n]*{re.escape(file)}\n(.*?)^```", section, re.MULTILINE | re.DOTALL)
    usual = "|".join(map(re.escape, places)) or "(?!)"
    return re.sub(usual, lambda found: str(places[found[0]]), block[1]) if block else ""


def settings(page, heading, places):
    return tomllib.loads(lines(page, heading, "spamd-3lm/config.toml", places))
