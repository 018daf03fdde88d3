"""What a folder is for, told from its name on disk, in either layout."""

import re
import unicodedata
from enum import StrEnum
from fnmatch import fnmatchcase
from functools import lru_cache

from spamd.settings.folders import Folders

_SHIFTED = re.compile(r"&([A-Za-z0-9+,]*)-")
_CONTAINERS = ("inbox", "[gmail]", "[google mail]")
"""Some servers keep the special folders below one of these."""


class Role(StrEnum):
    INBOX = "inbox"
    ARCHIVE = "archive"
    OTHER = "other"
    JUNK = "junk"
    TRASH = "trash"
    SENT = "sent"
    DRAFTS = "drafts"


HOME = (Role.INBOX, Role.ARCHIVE)
GOOD = (*HOME, Role.OTHER)


class Roles:
    def __init__(self, folders: Folders) -> None:
        self.folders = folders
        self.of = lru_cache(maxsize=4096)(lambda folder: self.named(levels(folder)))
        """The role of the folder at a path in a mailbox. The mailbox itself is ""."""
        self._named: dict[tuple[str, ...], tuple[Role, int]] = {}
        # Junk comes last, so that a name which the administrator adds to it wins over another role's default.
        for role in (Role.ARCHIVE, Role.DRAFTS, Role.SENT, Role.TRASH, Role.JUNK):
            for rank, name in enumerate(getattr(folders, role)):
                self._named[_significant(name.split("/"))] = role, rank

    def junk_among(self, folders: list[str]) -> str | None:
        """The folder into which spam is filed."""
        ranked = [(rank, folder) for folder in folders if (rank := self.rank(levels(folder))) is not None]
        return min(ranked)[1] if ranked else None

    def is_tag_only(self, user: str) -> bool:
        # Where the template has no {domain}, an address names the user by its local part.
        patterns = (p if "@" in user or "*" in p else p.partition("@")[0] for p in self.folders.tag_only)
        return any(fnmatchcase(user, pattern.lower()) for pattern in patterns)

    def rank(self, levels: list[str]) -> int | None:
        """Spam is filed into the folder for which this is least. None if the name is not one of Junk's."""
        role, rank = self._named.get(_significant(levels), (None, None))
        return rank if role is Role.JUNK else None

    def named(self, levels: list[str]) -> Role:
        """The role of a folder, by the levels of its name as a client shows them."""
        names = _significant(levels)
        if names in ((), ("inbox",)):
            return Role.INBOX
        for depth in range(len(names), 0, -1):
            if named := self._named.get(names[:depth]):
                return named[0]
        return Role.OTHER


def levels(folder: str) -> list[str]:
    """A folder's name as a client shows it. Maildir++ has `.A.B` where LAYOUT=fs has `A/B`."""
    names = []
    for part in filter(None, folder.split("/")):
        names += part[1:].split(".") if part.startswith(".") else [part]
    return [_SHIFTED.sub(_unshifted, name) for name in names]


def encoded(name: str) -> str:
    """One level of a name in modified UTF-7."""
    return re.sub(r"&|[^ -~]+", _shifted, name)


def _unshifted(run: re.Match[str]) -> str:
    """Modified UTF-7 (RFC 3501 5.1.3) is UTF-7 with & for + and a comma for /."""
    return f"+{run[1].replace(',', '/')}-".encode().decode("utf-7", "replace") if run[1] else "&"


def _shifted(run: re.Match[str]) -> str:
    return "&-" if run[0] == "&" else "&" + run[0].encode("utf-7").decode()[1:].replace("/", ",")


def _significant(names: list[str]) -> tuple[str, ...]:
    folded = tuple(unicodedata.normalize("NFC", name).casefold() for name in names)
    return folded[1:] if len(folded) > 1 and folded[0] in _CONTAINERS else folded
