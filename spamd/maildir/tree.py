"""Finding mailboxes on disk.

The fixed start of the template is the administrator's, and may hold symlinks. From the first {user} or
{domain} on, none is followed: a user could point theirs at another's mail. User names are in lower case, and
directories may be in any.
"""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from spamd.maildir.maildir import ABSENT, Maildir, open_below
from spamd.mailstore.mailboxes import Mailboxes


def root_of(mailboxes: Mailboxes) -> str:
    """The directory that holds all mail."""
    if not mailboxes.is_tree:
        return mailboxes.template
    return os.path.dirname(mailboxes.template.partition("{")[0]) or "."


def root_status(mailboxes: Mailboxes) -> os.stat_result:
    """OSError unless the root can be read. `os.access` would not count CAP_DAC_READ_SEARCH."""
    descriptor = os.open(root_of(mailboxes), os.O_RDONLY | os.O_DIRECTORY)
    try:
        return os.fstat(descriptor)
    finally:
        os.close(descriptor)


def open_mailbox(mailboxes: Mailboxes, user: str) -> Maildir:
    path = root_of(mailboxes)
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    depth = len(_levels(mailboxes))
    for name in mailboxes.path(user).parts[-depth:] if depth else ():
        parent = descriptor
        try:
            try:
                descriptor = open_below(parent, name)
            except FileNotFoundError:
                alike = (found for found in os.listdir(parent) if found.lower() == name.lower())
                name = min(alike, default=name)
                descriptor = open_below(parent, name)
        finally:
            os.close(parent)
        path = os.path.join(path, name)
    return Maildir(descriptor, path)


def find_users(mailboxes: Mailboxes, visit: Callable[[str], None] = lambda _: None) -> list[str]:
    """The users who seem to have a mailbox, even a closed one or a symlink. OSError if the root is closed.

    `visit` is told of each directory in which a mailbox may yet appear, before that is looked into.
    """
    root_status(mailboxes)
    users = set()
    for names in _matches(root_of(mailboxes), _levels(mailboxes), {}, visit):
        address = "@".join(names[field] for field in ("user", "domain") if field in names)
        user = mailboxes.user_for(address)
        # An address can never name a directory such as lost+found.
        if user and (user == address or not mailboxes.is_tree) and user.isprintable():
            users.add(user)
    return sorted(users)


def _levels(mailboxes: Mailboxes) -> list[str]:
    names = [name for name in mailboxes.template.split("/") if name]
    return next((names[depth:] for depth, name in enumerate(names) if "{" in name), [])


def _matches(
    path: str, levels: list[str], names: dict[str, str], visit: Callable[[str], None]
) -> Iterator[dict[str, str]]:
    if not levels:
        yield names
        return
    visit(path)
    pattern = re.sub(r"\\\{(user|domain)\\\}", r"(?P<\1>.+)", re.escape(levels[0]))
    with contextlib.suppress(*ABSENT):
        try:
            entries = list(os.scandir(path))
        except PermissionError:
            entries = []
            if "user" in names:
                yield names
        for entry in entries:
            if (found := re.fullmatch(pattern, entry.name, re.IGNORECASE)) and entry.is_dir():
                more = {field: name.lower() for field, name in found.groupdict().items()}
                yield from _matches(entry.path, levels[1:], names | more, visit)


MOUNTINFO = Path("/proc/self/mountinfo")
_REMOTE = ("nfs", "cifs", "smb", "ceph", "fuse.", "gfs", "ocfs", "lustre", "afs", "9p", "virtiofs")


def remote_devices() -> dict[int, str]:
    """The type of each such file system, by its `st_dev`. The format is in proc(5)."""
    found = {}
    with contextlib.suppress(FileNotFoundError):
        for line in MOUNTINFO.read_text(errors="replace").splitlines():
            kind = line.partition(" - ")[2].partition(" ")[0]
            if kind.startswith(_REMOTE):
                found[os.makedev(*map(int, line.split()[2].split(":")))] = kind
    return found
