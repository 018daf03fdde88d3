"""A progress bar, for a person at a terminal."""

import sys
from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def progress(messages: Iterable[T], doing: str, total: int | None = None) -> Iterable[T]:
    if not sys.stderr.isatty():
        return messages
    from tqdm import tqdm  # Slow to import.

    return tqdm(messages, doing, total, leave=False, unit=" messages", delay=0.3)
