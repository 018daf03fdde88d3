"""A user's IMAP client, with the actions and the names of `tests.mailclient`, for the watcher's scenarios."""

import itertools
import re
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

_FLAGS = {"S": "\\Seen", "R": "\\Answered", "F": "\\Flagged", "T": "\\Deleted", "P": "$Forwarded"}
_domains = itertools.count()


@dataclass(frozen=True)
class Stored:
    client: ImapClient = field(compare=False)
    folder: str
    uid: int

    def exists(self):
        return self in self.client.files(self.folder)

    def read_bytes(self):
        fetched = self.client.select(self.folder).fetch([self.uid], ["BODY.PEEK[]"])
        return fetched[self.uid][b"BODY[]"].replace(b"\r\n", b"\n")

    def unlink(self):
        imap = self.client.select(self.folder)
        imap.delete_messages([self.uid], silent=True)
        imap._imap.uid("EXPUNGE", str(self.uid))  # The server has it, even where it does not say so.


class ImapClient:
    def __init__(self, imap):
        self.imap = imap
        self._prefix, self._delimiter = imap._imap.namespace()[1][0].decode().split('"')[1:4:2]
        self._folders = {"", *(self._folder(name) for *_, name in imap.list_folders())}
        self._left_deleted = set()

    def name(self, folder):
        return self._prefix + folder[1:].replace(".", self._delimiter) if folder else "INBOX"

    def select(self, folder):
        self.imap.select_folder(self.name(folder))
        return self.imap

    def create(self, folder):
        if folder not in self._folders:
            if not self.has(folder):
                self.imap.create_folder(self.name(folder))
            self._folders.add(folder)

    def has(self, folder):
        listed = self.imap.list_folders("", self.name(folder))
        return any(b"\\Noselect" not in attributes for attributes, *_ in listed)

    def files(self, folder=""):
        """Less what the watcher has moved but cannot expunge, on a server without UIDPLUS."""
        found = (Stored(self, folder, uid) for uid in self.select(folder).search("ALL"))
        deleted = {Stored(self, folder, uid) for uid in self.imap.search("DELETED")} - self._left_deleted
        return [it for it in found if it not in deleted or self.imap.has_capability("UIDPLUS")]

    def find(self, text, folder=""):
        (stored,) = (it for it in self.files(folder) if text in it.read_bytes())
        return stored

    def append(self, raw, folder="", flags="", age=0):
        self.create(folder)
        when = datetime.fromtimestamp(time.time() - age, UTC)
        answer = self.imap.append(self.name(folder), raw, [_FLAGS[it] for it in flags], when)
        return self._noted(Stored(self, folder, int(re.search(rb"(\d+)\]", answer)[1])), flags)

    def copy(self, stored, folder):
        return self._transfer("COPY", stored, folder)

    def move(self, stored, folder):
        return self._transfer("MOVE", stored, folder)

    def rename(self, folder, name):
        self.select("").rename_folder(self.name(folder), self.name(name))
        self._folders = {""}

    def flag(self, stored, flags):
        self.select(stored.folder).set_flags([stored.uid], [_FLAGS.get(it, it) for it in flags], silent=True)
        return self._noted(stored, flags)

    def _noted(self, stored, flags):
        self._left_deleted.update([stored] * ("T" in flags))
        return stored

    def _transfer(self, command, stored, folder):
        self.create(folder)
        imap = self.select(stored.folder)._imap
        result, said = imap.uid(command, str(stored.uid), self.imap._normalise_folder(self.name(folder)))
        assert result == "OK", said
        return Stored(self, folder, int(imap.untagged_responses.pop("COPYUID")[-1].split()[-1]))

    def _folder(self, name):
        return "." + name.removeprefix(self._prefix).replace(self._delimiter, ".")


class ImapMail:
    """A domain of its own on a shared server, watched through the master login."""

    def __init__(self, server, **entry):
        self.server, self.domain = server, f"d{next(_domains)}.test"
        self.entry = server.master(self.domain, users=[], poll_seconds=0.04) | entry
        self.settings = {"imap": [self.entry]}
        self.created = lambda user: None
        self._clients = {}

    def client(self, user, folders):
        user = user.lower()
        if new := user not in self._clients:
            self._clients[user] = ImapClient(self.server.login(f"{user}@{self.domain}"))
        for folder in folders:
            self._clients[user].create(folder)
        if new and "users" in self.entry:
            self.entry["users"].append(user)
            self.created(user)
        return self._clients[user]

    def close(self):
        for client in self._clients.values():
            client.imap._imap._file.close()
            client.imap.socket().close()
