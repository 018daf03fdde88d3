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
from typing import NamedTuple, Self

from spamd.mail.compression import MAX_DECOMPRESSED_BYTES, decompress
from spamd.maildir.files import File

HOLDERS = ("new", "cur")
"""In the order in which files pass through them, so that a listing misses none on its way."""
MAX_DEPTH = 20
MAX_PATH_BYTES = 1000
MAX_DIRECTORIES = 20_000
"""Folders past these limits are not looked at."""
ABSENT = (FileNotFoundError, NotADirectoryError)
"""A symlink in place of a directory raises the second."""

_COARSEST_TICK = 2.0
_OPAQUE = re.compile(rb"CRYPTED\x03\x07|Dovecot-LZ4|BZh\d1AY&SY|\xfd7zXZ\x00")


class Stored(NamedTuple):
    raw: bytes
    status: os.stat_result

    @property
    def opaque(self) -> bool:
        """Encrypted by Dovecot's mail_crypt, or compressed in a way that we cannot read."""
        return bool(_OPAQUE.match(self.raw))


class Mark(NamedTuple):
    inode: str
    """The same after the folder is renamed."""
    version: str
    """Changes whenever the folder's files do. Empty while it is too recent to rely on."""


def open_below(parent: int, name: str) -> int:
    return os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)


def is_folder_name(name: str) -> bool:
    return name not in (*HOLDERS, "tmp") and not name.startswith(("dovecot", "..", "courierimap"))


class Maildir:
    def __init__(self, descriptor: int, path: str) -> None:
        self.descriptor = descriptor
        self.path = path
        self._followed: dict[str, dict[str, File]] = {}
        """Each folder as it was listed to follow a file. Files are often renamed or moved by the thousand."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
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

    def folders(self, visit: Callable[[str], None] = lambda _: None) -> dict[str, Mark | None]:
        """Each folder's mark, or None if it may not be read.

        `visit` is told of each directory in which a folder may yet appear, before that is looked into.
        """
        found: dict[str, Mark | None] = {}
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
                        found[path] = _mark(holders)
                    if not flat and path.count("/") < MAX_DEPTH:
                        inner = [os.path.join(path, name) for name in _folder_names(directory)]
                        inner = [each for each in inner if len(os.fsencode(each)) <= MAX_PATH_BYTES]
                        paths += inner[: MAX_DIRECTORIES - len(paths)]
            except ABSENT:
                continue
            except PermissionError:
                found[path] = None
        return found

    def files(self, folder: str, among: Container[str] | None = None) -> dict[str, File]:
        """A folder's files, by the lasting part of their names: all, or those whose part is `among` some."""
        files = (file for file, _ in self._entries(folder))
        return {file.unique: file for file in files if among is None or file.unique in among}

    def dated_files(self, folder: str) -> Iterator[tuple[float, File]]:
        """A folder's files, each after the time of its arrival."""
        for file, entry in self._entries(folder):
            with contextlib.suppress(FileNotFoundError):
                yield entry.stat(follow_symlinks=False).st_mtime, file

    def inode(self, folder: str) -> str | None:
        with contextlib.suppress(*ABSENT), self.directory(folder) as directory:
            return _mark(holders).inode if (holders := _holders(directory)) else None
        return None

    def status(self, file: File) -> os.stat_result | None:
        """None unless a regular file has this very name."""
        with contextlib.suppress(*ABSENT), self.directory(file.folder, file.holder) as directory:
            status = os.stat(file.name, dir_fd=directory, follow_symlinks=False)
            return status if stat.S_ISREG(status.st_mode) else None
        return None

    def read(self, file: File, limit: int = MAX_DECOMPRESSED_BYTES) -> Stored:
        """The start of a message. Clients rename files at any time, so it is followed within its folder."""
        try:
            return self._read(file, limit)
        except FileNotFoundError:
            if (listed := self._followed.get(file.folder)) is not None and file.unique not in listed:
                raise
        if not listed or not self.status(listed[file.unique]):
            listed = self._followed[file.folder] = self.files(file.folder)
        return self._read(listed.get(file.unique, file), limit)

    def move(self, file: File, folder: str) -> File:
        """Rename a file into another folder. It replaces none there."""
        moved = file.moved_to(folder)
        with (
            self.directory(file.folder, file.holder) as source,
            self.directory(folder, moved.holder) as target,
        ):
            with contextlib.suppress(FileNotFoundError):
                while os.stat(moved.name, dir_fd=target, follow_symlinks=False):
                    moved = moved._replace(name="0" + moved.name)
            os.rename(file.name, moved.name, src_dir_fd=source, dst_dir_fd=target)
        return moved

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
        os.fchmod(descriptor, mailbox.st_mode & permitted)
        if mailbox.st_uid != os.geteuid():
            # Whoever may write here without the right to give files away shares a group with the owner.
            with contextlib.suppress(*([PermissionError] if os.geteuid() else [])):
                os.fchown(descriptor, mailbox.st_uid, mailbox.st_gid)

    def _entries(self, folder: str) -> Iterator[tuple[File, os.DirEntry[str]]]:
        self._followed.pop(folder, None)
        for holder in HOLDERS:
            with contextlib.suppress(*ABSENT), self.directory(folder, holder) as directory:
                for entry in os.scandir(directory):
                    if entry.is_file(follow_symlinks=False) and not entry.name.startswith("."):
                        yield File(folder, holder, entry.name), entry

    def _read(self, file: File, limit: int) -> Stored:
        with self.directory(file.folder, file.holder) as directory:
            descriptor = os.open(file.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=directory)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise FileNotFoundError(errno.ENOENT, "not a regular file", file.name)
            return Stored(decompress(os.read(descriptor, min(status.st_size, limit)), limit), status)
        finally:
            os.close(descriptor)


def _holders(folder: int) -> list[os.stat_result]:
    found = []
    for holder in HOLDERS:
        with contextlib.suppress(FileNotFoundError):
            found.append(os.stat(holder, dir_fd=folder, follow_symlinks=False))
    return [status for status in found if stat.S_ISDIR(status.st_mode)]


def _mark(holders: list[os.stat_result]) -> Mark:
    # Two changes within one tick of the file system's clock leave the same time.
    settled = all(time.time() - status.st_ctime > _COARSEST_TICK for status in holders)
    version = " ".join(f"{status.st_ctime_ns:x}" for status in holders)
    return Mark(f"{holders[-1].st_ino:x}", version if settled else "")


def _folder_names(directory: int) -> list[str]:
    entries = os.scandir(directory)
    return sorted(e.name for e in entries if e.is_dir(follow_symlinks=False) and is_folder_name(e.name))
