"""The name of a message's file, and what it says about the message."""

import itertools
import os
import re
import socket
import time
from typing import NamedTuple

Key = tuple[str, str]
"""A folder, and the lasting part of a name in it."""

_deliveries = itertools.count(1)


class File(NamedTuple):
    folder: str
    """The folder's path in the mailbox; "" for the mailbox itself."""
    holder: str
    """new or cur."""
    name: str

    @property
    def unique(self) -> str:
        """The part of the name that lasts while the file stays in its folder."""
        return self.name.partition(":")[0]

    @property
    def key(self) -> Key:
        return self.folder, self.unique

    @property
    def flags(self) -> str:
        return self.name.partition(":2,")[2]

    @property
    def read(self) -> bool:
        return "S" in self.flags

    @property
    def marked(self) -> bool:
        """Answered or flagged."""
        return "R" in self.flags or "F" in self.flags

    @property
    def deleted(self) -> bool:
        """Waiting for an expunge, as the source of a client's COPY does."""
        return "T" in self.flags

    def moved_to(self, folder: str) -> "File":
        """Without what means something else there: mbsync's UID, and Dovecot's keyword letters."""
        unique, mark, flags = self.name.partition(":2,")
        return File(folder, self.holder, re.sub(r",U=\d+", "", unique) + mark + re.sub("[a-z]", "", flags))


def fresh_name(size: int) -> str:
    """A name that no other delivery has, with the size that Dovecot's quota reads from it."""
    seconds, microseconds = divmod(time.time_ns() // 1000, 1_000_000)
    host = re.sub(r"[^\w.-]", "_", socket.gethostname())
    return f"{seconds}.M{microseconds}P{os.getpid()}Q{next(_deliveries)}.{host},S={size}"
