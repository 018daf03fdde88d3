"""A user's folders and their roles: by SPECIAL-USE (RFC 6154), and then by name."""

import contextlib
from collections.abc import Iterator

from imapclient import imap_utf7

from spamd.imap.connection import Connection
from spamd.imap.protocol import Listed
from spamd.mailstore.roles import GOOD, Role, Roles

INBOX = "INBOX"
_SPECIAL_USES = {
    "\\junk": Role.JUNK,
    "\\trash": Role.TRASH,
    "\\sent": Role.SENT,
    "\\drafts": Role.DRAFTS,
    "\\archive": Role.ARCHIVE,
}
_NO_MAIL = {"\\noselect", "\\nonexistent"}
_VIEWS = {"\\all", "\\flagged", "\\important"}
"""These show the mail of other folders. A message is in All Mail wherever it is dragged."""
_VIEW_NAMES = {"all mail", "[gmail]/all mail", "[google mail]/all mail"}


class FolderList:
    def __init__(self, connection: Connection, roles: Roles) -> None:
        self.named_by = roles
        self.roles: dict[str, Role] = {}
        """Of each folder that is watched."""
        self.foreign: set[str] = set()
        """Those that are shared, or another user's."""
        self._own, foreign = connection.namespaces
        listed = connection.folders()
        subscribed = {it.name for it in connection.folders(subscribed=True)} if foreign else set()
        special = {it.name: _SPECIAL_USES[use] for it in listed for use in it.attributes & {*_SPECIAL_USES}}
        junk = []
        for folder in listed:
            levels = self._levels(folder)
            if folder.attributes & (_NO_MAIL | _VIEWS) or "/".join(levels).lower() in _VIEW_NAMES:
                continue
            inherited = next((special[name] for name in _lineage(folder) if name in special), None)
            role = inherited or roles.named(levels)
            if self._is_foreign(folder.name, foreign):
                # What a colleague drags into their own Junk or Trash is no rescue by this user.
                good = role in GOOD and all(roles.named([level]) in GOOD for level in levels)
                if good and folder.name in subscribed:
                    self.roles[folder.name] = Role.OTHER
                    self.foreign.add(folder.name)
                continue
            self.roles[folder.name] = role
            rank = roles.rank(levels)
            if role is Role.JUNK and (folder.name in special or rank is not None):
                junk.append((folder.name not in special, rank is None, rank, folder.name))
        self.roles[INBOX] = Role.INBOX
        self.junk = min(junk)[-1] if junk else None
        """The folder into which spam is filed."""
        self._delimiter = next((it.delimiter for it in listed if it.name == INBOX), "/")

    def role(self, folder: str) -> Role:
        """One that has gone is known only by its name."""
        listed = Listed(folder, self._delimiter, frozenset())
        return self.roles.get(folder) or self.named_by.named(self._levels(listed))

    @property
    def busiest(self) -> list[str]:
        """Nearly all that is urgent shows in one of these: new mail, a drag to Junk, and a rescue."""
        return [INBOX, *filter(None, [self.junk])]

    @property
    def new_junk(self) -> str:
        """The name for a Junk folder that is yet to be made."""
        name = self.named_by.folders.junk[0].replace("/", self._delimiter)
        return self._own[0] + str(imap_utf7.encode(name), "ascii")

    def _levels(self, folder: Listed) -> list[str]:
        name = folder.name.removeprefix(self._own[0]) or folder.name
        with contextlib.suppress(UnicodeError):  # Some servers send UTF-8, or leave a lone & as it is.
            name = imap_utf7.decode(name.encode("ascii"))
        return name.split(folder.delimiter) if folder.delimiter else [name]

    def _is_foreign(self, name: str, foreign: list[str]) -> bool:
        """The longest prefix decides: on Cyrus, shared folders have the empty one."""
        prefixes = [prefix for prefix in (*self._own, *foreign) if name.startswith(prefix)]
        return name != INBOX and max(prefixes, key=len, default=self._own[0]) not in self._own


def _lineage(folder: Listed) -> Iterator[str]:
    """A folder's name, and then those of the folders above it."""
    name = folder.name
    while name:
        yield name
        name = name.rpartition(folder.delimiter)[0] if folder.delimiter else ""
