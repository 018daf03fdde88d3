"""What a check found."""

from collections.abc import Collection
from typing import Literal

from msgspec import Struct


class Finding(Struct, frozen=True):
    check: str
    level: Literal["ok", "note", "problem"]
    """With a problem, the filter is not doing its job."""
    text: str
    cure: str = ""


def some(names: Collection[str]) -> str:
    """A few of the names, for the end of a sentence."""
    more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
    return ", ".join(sorted(names)[:3]) + more
