"""The name of a message's file, and what it says about the message."""

import itertools
import os
import re
import socket
import time
from functools import lru_cache

from spamd.mailstore.store import Copy, Flag

_LETTERS = {"S": Flag.SEEN, "R": Flag.ANSWERED, "F": Flag.FLAGGED, "P": Flag.FORWARDED, "T": Flag.DELETED}

_deliveries = itertools.count(1)


def copy_at(folder: str, holder: str, name: str) -> Copy:
    """The id is the part of the name that lasts. The locator is the holder (new or cur) and the rest."""
    unique, colon, info = name.partition(":")
    return Copy(folder, unique, _flags(info), holder + colon + info)


def holder_of(copy: Copy) -> str:
    return copy.locator[:3]


def name_of(copy: Copy) -> str:
    return copy.id + copy.locator[3:]


def moved_name(copy: Copy) -> str:
    """Without what means something else in another folder: mbsync's UID, and Dovecot's keyword letters."""
    return re.sub(r",U=\d+", "", copy.id) + re.sub("[a-z]", "", copy.locator[3:])


@lru_cache(maxsize=1024)
def _flags(info: str) -> Flag:
    return Flag(sum(flag for letter, flag in _LETTERS.items() if letter in info.partition("2,")[2]))


def fresh_name(size: int) -> str:
    """A name that no other delivery has, with the size that Dovecot's quota reads from it."""
    seconds, microseconds = divmod(time.time_ns() // 1000, 1_000_000)
    host = re.sub(r"[^\w.-]", "_", socket.gethostname())
    return f"{seconds}.M{microseconds}P{os.getpid()}Q{next(_deliveries)}.{host},S={size}"
