"""Delivering into the mailboxes ourselves, where there is no next hop."""

import contextlib
import errno
import os
from collections.abc import Iterable

from spamd.mail.message import Message
from spamd.maildir.files import fresh_name
from spamd.maildir.maildir import Maildir
from spamd.maildir.tree import open_mailbox, root_of, root_status
from spamd.mailstore.mailboxes import ONLY_USER, Mailboxes
from spamd.mailstore.roles import Role, Roles, encoded
from spamd.settings.folders import Folders

_STATUS, _MARK = "X-Spam-Status", " delivery=local"


class Delivery:
    def __init__(self, mailboxes: Mailboxes, folders: Folders) -> None:
        self._mailboxes = mailboxes
        self._roles = Roles(folders)
        self._root: os.stat_result | None = None
        """The root in which a mailbox was last found."""

    def prepare(self) -> None:
        """Make the single mailbox, with a Junk folder to drag mail to. In a tree, nothing is made."""
        if self._mailboxes.is_tree:
            return
        os.makedirs(self._mailboxes.template, 0o700, exist_ok=True)
        with open_mailbox(self._mailboxes, ONLY_USER) as maildir:
            maildir.make_folder(self._inbox(maildir))
            with contextlib.suppress(NotADirectoryError):
                maildir.make_folder(junk_folder(maildir, self._roles))

    def exists(self, user: str) -> bool:
        """False only if the user surely has no mailbox: during an outage, mail must wait and not bounce."""
        try:
            root = root_status(self._mailboxes)
        except OSError:
            return True
        try:
            with open_mailbox(self._mailboxes, user):
                self._root = root
                return True
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENAMETOOLONG):
                return True
        # Where a disk is not mounted there is another directory, with nobody in it.
        return not os.path.samestat(root, self._root) if self._root else _is_empty(root_of(self._mailboxes))

    def deliver(self, user: str, message: Iterable[bytes], junk: bool) -> None:
        """Store a message with LF line ends. It is durable when this returns, or else OSError is raised."""
        pieces = [piece.replace(b"\r\n", b"\n") for piece in message]
        with open_mailbox(self._mailboxes, user) as maildir:
            if junk and not self._roles.is_tag_only(user):
                # A symlink in the place of Junk must not keep mail from its user.
                with contextlib.suppress(NotADirectoryError):
                    return _store(maildir, junk_folder(maildir, self._roles), pieces)
            return _store(maildir, self._inbox(maildir), pieces)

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


def _store(maildir: Maildir, folder: str, pieces: list[bytes]) -> None:
    name = fresh_name(sum(map(len, pieces)))
    try:
        _write(maildir, folder, pieces, name)
    except FileNotFoundError:
        maildir.make_folder(folder)
        _write(maildir, folder, pieces, name)


def _write(maildir: Maildir, folder: str, pieces: list[bytes], name: str) -> None:
    with maildir.directory(folder, "tmp") as tmp, maildir.directory(folder, "new") as new:
        descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=tmp)
        try:
            with open(descriptor, "wb") as file:
                maildir.hand_over(descriptor, 0o660)
                file.writelines(pieces)
                file.flush()
                os.fsync(descriptor)
            os.rename(name, name, src_dir_fd=tmp, dst_dir_fd=new)
        except OSError:
            with contextlib.suppress(OSError):
                os.unlink(name, dir_fd=tmp)
            raise
        os.fsync(new)
