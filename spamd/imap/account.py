"""What is remembered of a user's mailbox between two openings."""

import math
import time
from dataclasses import dataclass, field

from spamd.imap.changes import Cursor, Snapshot
from spamd.imap.folders import FolderList
from spamd.mailstore.store import Key

ACTIVE_SECONDS = 10.0
"""For so long after a change more is expected, such as the other end of a move, in any folder."""


@dataclass
class Account:
    offers: frozenset[str] | None = None
    """The server's capabilities by which it can tell of changes. None until they are known."""
    folders: FolderList | None = None
    cursors: dict[str, Cursor | None] = field(default_factory=dict)
    """None for a folder that is closed to us."""
    snapshots: dict[str, Snapshot] = field(default_factory=dict)
    looked: float = 0.0
    """When the latest look at the folders was asked for, or else ended. Infinite while one is under way."""
    surveyed: float = -math.inf
    """When all folders were last asked about."""
    searched: float = -math.inf
    """When all folders were last searched for flags, on a server without CONDSTORE."""
    stale: bool = False
    """Any folder may have changed since the last survey."""
    told: bool = False
    """The server has told of a change since then."""
    prompt: bool | None = None
    """Whether it told in time of the last change in the Inbox or Junk. Some tell only once a minute."""
    changed: float = -math.inf
    """When the user last had mail, or did something."""
    filed: set[Key] = field(default_factory=set)
    """The copies that our own moves have made, until their folder is next listed."""
    unreadable: dict[Key, float] = field(default_factory=dict)
    """When to try again those that the server could not read."""

    @property
    def is_active(self) -> bool:
        return time.monotonic() - self.changed < ACTIVE_SECONDS
