"""The name of a message's file, and what it says about the message."""

import itertools
import os
import re
import socket
import string
import time
from collections.abc import Callable
from functools import lru_cache

from spamd.mailstore.store import Copy, Flag

_LETTERS = {"S": Flag.SEEN, "R": Flag.ANSWERED, "F": Flag.FLAGGED, "P": Flag.FORWARDED, "T": Flag.DELETED}

_deliveries = itertools.count(1)


def copy_at(
    folder: str, holder: str, name: str, keywords: Callable[[str], tuple[Flag, ...]] = lambda _: ()
) -> Copy:
    """The id is the part of the name that lasts. The locator is the holder (new or cur) and the rest.

    `keywords` gives what the letters from a to z stand for in a folder.
    """
    unique, colon, info = name.partition(":")
    flags = _flags(info, keywords(folder) if info != info.upper() else ())
    return Copy(folder, unique, flags, holder + colon + info)


def holder_of(copy: Copy) -> str:
    return copy.locator[:3]


def name_of(copy: Copy) -> str:
    return copy.id + copy.locator[3:]


def moved_name(copy: Copy) -> str:
    """Without what means something else in another folder: mbsync's UID, and Dovecot's keyword letters."""
    return re.sub(r",U=\d+", "", copy.id) + re.sub("[a-z]", "", copy.locator[3:])


@lru_cache(maxsize=1024)
def _flags(info: str, keywords: tuple[Flag, ...]) -> Flag:
    meanings = _LETTERS | dict(zip(string.ascii_lowercase, keywords, strict=False))
    return Flag(sum({flag for letter, flag in meanings.items() if letter in info.partition("2,")[2]}))


def fresh_name(size: int) -> str:
    """A name that no other delivery has, with the size that Dovecot's quota reads from it."""
    seconds, microseconds = divmod(time.time_ns() // 1000, 1_000_000)
    host = re.sub(r"[^\w.-]", "_", socket.gethostname())
    return f"{seconds}.M{microseconds}P{os.getpid()}Q{next(_deliveries)}.{host},S={size}"
