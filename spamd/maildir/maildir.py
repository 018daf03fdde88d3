"""One user's open mailbox.

Its user may control everything in it, while the daemon may be able to read everyone's mail. So each step down
is taken from an open directory and follows no symlink, and only regular files are read or moved.
"""

import contextlib
import errno
import os
import re
import stat
import time
from collections.abc import Callable, Container, Iterator
from typing import Self

from spamd.mail.compression import decompress
from spamd.maildir.files import copy_at, holder_of, moved_name, name_of
from spamd.mailstore.roles import Roles
from spamd.mailstore.store import FLAGS, Copy, Fetched, Flag, Folder
from spamd.settings.folders import Folders

HOLDERS = ("new", "cur")
"""In the order in which files pass through them, so that a listing misses none on its way."""
MAX_DEPTH = 20
MAX_PATH_BYTES = 1000
MAX_DIRECTORIES = 20_000
"""Folders past these limits are not looked at."""
ABSENT = (FileNotFoundError, NotADirectoryError)
"""A symlink in place of a directory raises the second."""

_COARSEST_TICK = 2.0
_MOST_OPEN = 4
_BLOCK_BYTES = 129 * 1024
"""zstd gives nothing of a block until it has all of it (RFC 8878 3.1.1.2)."""
_OPAQUE = re.compile(rb"CRYPTED\x03\x07|Dovecot-LZ4|BZh\d1AY&SY|\xfd7zXZ\x00")
"""Encrypted by Dovecot's mail_crypt, or compressed in a way that we cannot read."""


def open_below(parent: int, name: str) -> int:
    return os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)


def is_folder_name(name: str) -> bool:
    return name not in (*HOLDERS, "tmp") and not name.startswith(("dovecot", "..", "courierimap"))


class Maildir:
    roles = Roles(Folders())

    def __init__(self, descriptor: int, path: str) -> None:
        self.descriptor = descriptor
        self.path = path
        self._followed: dict[str, dict[str, Copy]] = {}
        """Each folder as it was listed to follow a file. Files are often renamed or moved by the thousand."""
        self._keywords: dict[str, tuple[Flag, ...]] = {}
        self._reading: dict[tuple[str, str], int] = {}
        """The directories in which files were last looked for. Many in a row are in the same few."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._leave_directories()
        os.close(self.descriptor)

    @contextlib.contextmanager
    def directory(self, *path: str) -> Iterator[int]:
        descriptor = os.dup(self.descriptor)
        try:
            for name in filter(None, "/".join(path).split("/")):
                parent, descriptor = descriptor, open_below(descriptor, name)
                os.close(parent)
            yield descriptor
        finally:
            os.close(descriptor)

    def folders(self, visit: Callable[[str], None] = lambda _: None) -> dict[str, Folder | None]:
        """None for a folder that may not be read. The mailbox itself is "".

        `visit` is told of each directory in which a folder may yet appear, before that is looked into.
        """
        found: dict[str, Folder | None] = {}
        paths = [""]
        for path in paths:
            # Maildir++ is flat: its folders hold no others.
            flat = path.startswith(".") and "/" not in path
            try:
                with self.directory(path) as directory:
                    holders = _holders(directory)
                    if not flat or len(holders) < len(HOLDERS):
                        visit(path)
                        holders = _holders(directory)
                    if holders:
                        found[path] = Folder(self.roles.of(path), identity_of(holders), _cursor(holders))
                    if not flat and path.count("/") < MAX_DEPTH:
                        inner = [os.path.join(path, name) for name in _folder_names(directory)]
                        inner = [each for each in inner if len(os.fsencode(each)) <= MAX_PATH_BYTES]
                        paths += inner[: MAX_DIRECTORIES - len(paths)]
            except ABSENT:
                continue
            except PermissionError:
                found[path] = None
        return found

    def version(self) -> str:
        """Changes when a top-level folder comes, goes or is renamed. Empty shortly after any change."""
        return _cursor([os.fstat(self.descriptor)])

    def files(self, folder: str, among: Container[str] | None = None) -> dict[str, Copy]:
        """A folder's files by their ids: all, or those whose ids are `among` some."""
        return {copy.id: copy for copy, _ in self.entries(folder) if among is None or copy.id in among}

    def entries(self, folder: str) -> Iterator[tuple[Copy, os.DirEntry[str]]]:
        self._followed.pop(folder, None)
        self._leave_directories()
        for holder in HOLDERS:
            with contextlib.suppress(*ABSENT), self.directory(folder, holder) as directory:
                for entry in os.scandir(directory):
                    if entry.is_file(follow_symlinks=False) and not entry.name.startswith("."):
                        yield copy_at(folder, holder, entry.name, self.keywords), entry

    def holders(self, folder: str) -> list[os.stat_result]:
        with contextlib.suppress(*ABSENT), self.directory(folder) as directory:
            return _holders(directory)
        return []

    def has(self, copy: Copy) -> bool:
        """Whether a regular file has this very name."""
        try:
            status = os.stat(name_of(copy), dir_fd=self._directory_of(copy), follow_symlinks=False)
        except ABSENT:
            return False
        return stat.S_ISREG(status.st_mode)

    def fetch(self, copy: Copy, limit: int) -> Fetched:
        """The start of a message. Clients rename files at any time, so it is followed within its folder."""
        try:
            return self.read(copy, limit)
        except FileNotFoundError:
            if (listed := self._followed.get(copy.folder)) is not None and copy.id not in listed:
                raise
        if not listed or not self.has(listed[copy.id]):
            listed = self._followed[copy.folder] = self.files(copy.folder)
        return self.read(listed.get(copy.id, copy), limit)

    def move(self, copy: Copy, folder: str, unless: Flag, copied: Copy | None = None) -> Copy:
        """A rename, which replaces no file. It is never half done, so what is `copied` is the user's work."""
        for _ in range(3):
            if copied or copy.flags & unless:
                break
            with contextlib.suppress(FileNotFoundError):
                return self._rename(copy, folder)
            copy = self.files(copy.folder, [copy.id]).get(copy.id, copy)
        raise FileNotFoundError(errno.ENOENT, "it was moved or changed meanwhile")

    def make_folder(self, folder: str) -> None:
        """Make whatever is missing of a folder, durably, as the owner of the mailbox would."""
        names = list(filter(None, folder.split("/")))
        above = [("/".join(names[:depth]), name) for depth, name in enumerate(names)]
        for parent, name in [*above, *((folder, holder) for holder in ("tmp", *HOLDERS))]:
            with self.directory(parent) as directory, contextlib.suppress(FileExistsError):
                os.mkdir(name, 0o700, dir_fd=directory)
                with self.directory(parent, name) as made:
                    self.hand_over(made, 0o2777)
                os.fsync(directory)

    def hand_over(self, descriptor: int, permitted: int) -> None:
        """Give what we made the mailbox's mode and owner. Left to root, it would be closed to its user."""
        mailbox = os.fstat(self.descriptor)
        try:
            os.fchmod(descriptor, mailbox.st_mode & permitted)
        except PermissionError:  # The unit's RestrictSUIDSGID. The group is then given to each file, below.
            os.fchmod(descriptor, mailbox.st_mode & permitted & ~stat.S_ISGID)
        # Without the right to give files away, a member of the mailbox's group can still give them that.
        if mailbox.st_mode & stat.S_IRWXG and os.fstat(descriptor).st_gid != mailbox.st_gid:
            with contextlib.suppress(PermissionError):
                os.fchown(descriptor, -1, mailbox.st_gid)
        if mailbox.st_uid != os.geteuid():
            # Whoever may write here without the right to give files away shares a group with the owner.
            with contextlib.suppress(*([PermissionError] if os.geteuid() else [])):
                os.fchown(descriptor, mailbox.st_uid, mailbox.st_gid)

    def _rename(self, copy: Copy, folder: str) -> Copy:
        holder, name = holder_of(copy), moved_name(copy)
        with self.directory(copy.folder, holder) as source, self.directory(folder, holder) as target:
            with contextlib.suppress(FileNotFoundError):
                while os.stat(name, dir_fd=target, follow_symlinks=False):
                    name = "0" + name
            os.rename(name_of(copy), name, src_dir_fd=source, dst_dir_fd=target)
        return copy_at(folder, holder, name)

    def keywords(self, folder: str) -> tuple[Flag, ...]:
        """Dovecot numbers each folder's keywords in a file there. Number 0 is the letter a in a name."""
        if folder not in self._keywords:
            text = b""
            with contextlib.suppress(OSError), self.directory(folder) as directory:
                _await_dovecot(directory)
                text, _ = _start_of(directory, "dovecot-keywords", 65536)
            named = dict(re.findall(r"(?m)^(\d+) (\S+)", text.decode("latin-1").lower()))
            self._keywords[folder] = tuple(FLAGS.get(named.get(str(n), ""), Flag.NONE) for n in range(26))
        return self._keywords[folder]

    def read(self, copy: Copy, limit: int) -> Fetched:
        """The start of the file that has this very name."""
        raw, status = _start_of(self._directory_of(copy), name_of(copy), limit + _BLOCK_BYTES)
        raw = decompress(raw, limit)[:limit]
        # mbsync and OfflineIMAP keep the server's UID in the name.
        return Fetched(raw, status.st_mtime, status.st_ctime, bool(_OPAQUE.match(raw)), ",U=" in copy.id)

    def _directory_of(self, copy: Copy) -> int:
        path = copy.folder, holder_of(copy)
        if path not in self._reading:
            if len(self._reading) >= _MOST_OPEN:
                self._leave_directories()
            with self.directory(*path) as directory:
                self._reading[path] = os.dup(directory)
        return self._reading[path]

    def _leave_directories(self) -> None:
        while self._reading:
            os.close(self._reading.popitem()[1])


def _await_dovecot(directory: int) -> None:
    """It renames a file before it lists a new keyword, and holds its lock until it has done both."""
    with contextlib.suppress(FileNotFoundError):
        for _ in range(200):
            lock = os.stat("dovecot-uidlist.lock", dir_fd=directory, follow_symlinks=False)
            if time.time() - lock.st_mtime > _COARSEST_TICK:
                break
            time.sleep(0.005)


def _start_of(directory: int, name: str, limit: int) -> tuple[bytes, os.stat_result]:
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=directory)
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise FileNotFoundError(errno.ENOENT, "not a regular file", name)
        return os.read(descriptor, min(status.st_size, limit)), status
    finally:
        os.close(descriptor)


def _holders(folder: int) -> list[os.stat_result]:
    found = []
    for holder in HOLDERS:
        with contextlib.suppress(FileNotFoundError):
            found.append(os.stat(holder, dir_fd=folder, follow_symlinks=False))
    return [status for status in found if stat.S_ISDIR(status.st_mode)]


def identity_of(holders: list[os.stat_result]) -> str:
    return f"{holders[-1].st_ino:x}" if holders else ""


def _cursor(holders: list[os.stat_result]) -> str:
    # Two changes within one tick of the file system's clock leave the same time.
    settled = all(time.time() - status.st_ctime > _COARSEST_TICK for status in holders)
    return " ".join(f"{status.st_ctime_ns:x}" for status in holders) if settled else ""


def _folder_names(directory: int) -> list[str]:
    entries = os.scandir(directory)
    return sorted(e.name for e in entries if e.is_dir(follow_symlinks=False) and is_folder_name(e.name))
