"""Delivering into the mailboxes ourselves, where there is no next hop."""

import contextlib
import errno
import os
import re
import stat
import time
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from spamd.mail.message import Message
from spamd.maildir.files import fresh_name
from spamd.maildir.maildir import Maildir
from spamd.maildir.tree import open_mailbox, root_of, root_status
from spamd.mailstore.mailboxes import ONLY_USER, Mailboxes
from spamd.mailstore.roles import Role, Roles, encoded
from spamd.settings.folders import Folders

_STATUS, _MARK = "X-Spam-Status", " delivery=local"
_CONTROL_BYTES = 1024 * 1024
_RECOUNT_BYTES, _RECOUNT_SECONDS = 5120, 15 * 60
"""Maildir++ has the sums in `maildirsize` made anew once it is so long, or if it is so old and says full."""


class Delivery:
    def __init__(self, mailboxes: Mailboxes, folders: Folders) -> None:
        self.mailboxes = mailboxes
        self._roles = Roles(folders)
        self._root: os.stat_result | None = None
        """The root in which a mailbox was last found."""
        self._junk: dict[str, tuple[str, str]] = {}
        """By user: the mailbox's `version`, and the Junk folder that it then had."""

    def prepare(self) -> None:
        """Make the single mailbox, with a Junk folder to drag mail to. In a tree, nothing is made."""
        if self.mailboxes.is_tree:
            return
        os.makedirs(self.mailboxes.template, 0o700, exist_ok=True)
        with open_mailbox(self.mailboxes, ONLY_USER) as maildir:
            maildir.make_folder(self._inbox(maildir))
            with contextlib.suppress(NotADirectoryError):
                make_visible(maildir, junk_folder(maildir, self._roles))

    def exists(self, user: str) -> bool:
        """False only if the user surely has no mailbox: during an outage, mail must wait and not bounce."""
        try:
            root = root_status(self.mailboxes)
        except OSError:
            return True
        try:
            with open_mailbox(self.mailboxes, user):
                self._root = root
                return True
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENAMETOOLONG):
                return True
        # Where a disk is not mounted there is another directory, with nobody in it.
        return not os.path.samestat(root, self._root) if self._root else _is_empty(root_of(self.mailboxes))

    def deliver(self, user: str, message: Iterable[bytes], junk: bool) -> None:
        """Store a message with LF line ends. It is durable when this returns, or else OSError is raised."""
        with open_mailbox(self.mailboxes, user) as maildir:
            if junk and not self._roles.is_tag_only(user):
                # A symlink in the place of Junk must not keep mail from its user.
                with contextlib.suppress(NotADirectoryError):
                    return store(maildir, self._junk_of(user, maildir), message)
            return store(maildir, self._inbox(maildir), message)

    def _junk_of(self, user: str, maildir: Maildir) -> str:
        """Listing the folders takes longer than the rest of a delivery."""
        version, (was, folder) = maildir.version(), self._junk.get(user, ("", ""))
        if not version or version != was or "/" in folder:
            self._junk[user] = version, (folder := junk_folder(maildir, self._roles))
        return folder

    def _inbox(self, maildir: Maildir) -> str:
        """The mailbox itself, unless it has an INBOX beside the other folders, as mbsync lays it out."""
        with contextlib.suppress(FileNotFoundError):
            os.stat("new", dir_fd=maildir.descriptor)
            return ""
        return next((folder for folder in maildir.folders() if self._roles.of(folder) is Role.INBOX), "")


def marked(fields: tuple[tuple[str, str], ...]) -> tuple[tuple[str, str], ...]:
    """Our fields, for a message that we deliver ourselves.

    The mark tells the watcher where the message began, however soon it is dragged, and even after a kill.
    """
    return tuple((name, value + _MARK if name == _STATUS else value) for name, value in fields)


def is_marked(message: Message) -> bool:
    """Anyone can write the mark, so it counts only in a message that has our stamp."""
    return _MARK.encode() in message.first.get(_STATUS.lower().encode(), b"")


def junk_folder(maildir: Maildir, roles: Roles) -> str:
    """The user's Junk folder, or else where it belongs in their layout."""
    folders = [folder for folder in maildir.folders() if folder]
    if found := roles.junk_among(folders):
        return found
    names = [encoded(name) for name in roles.folders.junk[0].split("/")]
    nested = folders and not any(folder.startswith(".") for folder in folders)
    return "/".join(names) if nested else "." + ".".join(names)


def _is_empty(directory: str) -> bool:
    with contextlib.suppress(OSError), os.scandir(directory) as entries:
        return next(entries, None) is None
    return True


def store(maildir: Maildir, folder: str, pieces: Iterable[bytes]) -> None:
    """Put a message into a folder's `new`, with LF line ends."""
    if isinstance(pieces, Iterator):
        pieces = list(pieces)  # They are read more than once.
    size = sum(len(piece) - piece.count(b"\r\n") for piece in pieces)
    with _within_quota(maildir, size):
        try:
            _write(maildir, folder, pieces, fresh_name(size))
        except FileNotFoundError:
            make_visible(maildir, folder)
            _write(maildir, folder, pieces, fresh_name(size))


def make_visible(maildir: Maildir, folder: str) -> None:
    """Make a folder if it is missing, and subscribe to it: most IMAP clients show no others."""
    try:
        with maildir.directory(folder):
            is_new = False
    except FileNotFoundError:
        is_new = True
    maildir.make_folder(folder)
    if not is_new:
        return
    nested = not folder.startswith(".")
    name = os.fsencode(folder if nested else folder[1:])
    with contextlib.suppress(OSError), _control_file(maildir, "subscriptions", os.O_CREAT) as file:
        listed = file.read(_CONTROL_BYTES)
        if listed.startswith(b"V\t2\n"):  # Since Dovecot 2.3, tabs part the levels.
            name = name.replace(b"/" if nested else b".", b"\t")
        if not listed:
            maildir.hand_over(file.fileno(), 0o660)
        if name not in listed.split(b"\n"):
            file.write(b"\n" * (listed[-1:] not in b"\n") + name + b"\n")
    with contextlib.suppress(OSError), _control_file(maildir, "courierimapsubscribed") as file:
        file.write(os.fsencode(f"INBOX{folder}\n"))


def _write(maildir: Maildir, folder: str, pieces: Iterable[bytes], name: str) -> None:
    with maildir.directory(folder, "tmp") as tmp, maildir.directory(folder, "new") as new:
        descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=tmp)
        try:
            with open(descriptor, "wb") as file:
                maildir.hand_over(descriptor, 0o660)
                file.writelines(piece.replace(b"\r\n", b"\n") for piece in pieces)
                file.flush()
                os.fsync(descriptor)
            os.rename(name, name, src_dir_fd=tmp, dst_dir_fd=new)
        except OSError:
            with contextlib.suppress(OSError):
                os.unlink(name, dir_fd=tmp)
            raise
        os.fsync(new)


@contextlib.contextmanager
def _within_quota(maildir: Maildir, size: int) -> Iterator[None]:
    """Keep to the Maildir++ quota, if the mailbox has one, and add the message to its `maildirsize`."""
    full = None
    with contextlib.suppress(OSError, ValueError):  # The IMAP server mends a file that is damaged.
        full = _would_overflow(maildir, size)
    if full:
        raise OSError(errno.EDQUOT, "it is over its quota")
    yield
    if full is not None:
        with contextlib.suppress(OSError), _control_file(maildir, "maildirsize") as file:
            file.write(b"%d 1\n" % size)


def _would_overflow(maildir: Maildir, size: int) -> bool:
    """The file has the limits, such as 1000000S,1000C, and then the bytes and messages of each change."""
    with _control_file(maildir, "maildirsize") as file:
        text = file.read(_CONTROL_BYTES)
        age = time.time() - os.fstat(file.fileno()).st_mtime
    definition, *lines = text.strip().splitlines()
    limits = {unit: int(number) for number, unit in re.findall(rb"(\d+)([SC])", definition)}

    def overflows(changes: list[tuple[int, int]]) -> bool:
        sums = {b"S": size + sum(it for it, _ in changes), b"C": 1 + sum(it for _, it in changes)}
        return any(0 < limit < sums[unit] for unit, limit in limits.items())

    changes = [(int(first), int(second)) for first, second in map(bytes.split, filter(None, lines))]
    if len(text) >= _RECOUNT_BYTES or (overflows(changes) and (len(changes) > 1 or age > _RECOUNT_SECONDS)):
        changes = [_recount(maildir, definition)]
    return overflows(changes)


def _recount(maildir: Maildir, definition: bytes) -> tuple[int, int]:
    """Write `maildirsize` anew. Returns the bytes and the messages outside Trash."""
    sizes = []
    for folder in maildir.folders().keys() - {".Trash"}:
        for copy, entry in maildir.entries(folder):
            with contextlib.suppress(FileNotFoundError):
                named = re.search(r",S=(\d+)", copy.id)
                sizes.append(int(named[1]) if named else entry.stat(follow_symlinks=False).st_size)
    name = fresh_name(0)
    with maildir.directory("tmp") as tmp:
        with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=tmp), "wb") as file:
            maildir.hand_over(file.fileno(), 0o660)
            file.write(b"%s\n%d %d\n" % (definition, sum(sizes), len(sizes)))
        os.rename(name, "maildirsize", src_dir_fd=tmp, dst_dir_fd=maildir.descriptor)
    return sum(sizes), len(sizes)


@contextlib.contextmanager
def _control_file(maildir: Maildir, name: str, flags: int = 0) -> Iterator[BinaryIO]:
    """Opened for reading and appending. The user may have put a link to another's file in its place."""
    flags |= os.O_RDWR | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK
    with open(os.open(name, flags, 0o600, dir_fd=maildir.descriptor), "r+b", buffering=0) as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
            raise OSError(errno.EINVAL, "not a plain file", name)
        yield file
