"""How a mailbox differs from its records: by what the store has noticed, or by a scan of its folders."""

import errno
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from spamd.mailstore.roles import Role
from spamd.mailstore.store import Copy, Folder, Key, Notice
from spamd.watcher.mailboxes import OpenMailbox


@dataclass
class Changes:
    watched: bool = True
    """They happened before our eyes."""
    present: list[Copy] = field(default_factory=list)
    """Copies that are new, or have changed."""
    gone: set[Key] = field(default_factory=set)
    new_folders: set[str] = field(default_factory=set)
    unseated: set[bytes] = field(default_factory=set)
    """Deliveries whose folder has lost its name, role or identity. No user moved them to `new_folders`."""
    missed: frozenset[Role] = frozenset()
    """Where a copy has lately come and gone before we could read it."""
    fleeting: int = 0
    """How many did so in Junk just now."""
    junk_changed: float = 0.0
    junk_as_recorded: bool = False
    """These two are as in `Arrival`."""
    new_mail: bool = False
    restoring: bool = False
    """Known messages are coming back during a resync, so more may follow."""
    unread: set[str] = field(default_factory=set)
    """The folders in which something could not be read."""
    rest: Callable[[], None] = lambda: None
    """Called for each message that is read, to give way to delivery."""


def noticed(box: OpenMailbox, notice: Notice) -> Changes:
    changes, known = Changes(), box.copies.at(notice.copies)
    for key, copy in notice.copies.items():
        if copy and (key not in known or copy != known[key].copy):
            changes.present.append(copy)
        elif not copy and key in known:
            changes.gone.add(key)
        elif not copy and (key in notice.created or not box.row.recorded):
            changes.missed |= {box.mail.role(key[0])}
            changes.fleeting += box.mail.role(key[0]) is Role.JUNK
    return changes


def scanned(box: OpenMailbox, known: dict[str, Folder], changes: Changes) -> dict[str, Folder]:
    """Fill in all changes, and return the folders to record. Those with their old cursor are not listed."""
    listed = box.mail.folders()
    if known and not listed:
        raise FileNotFoundError(errno.ENOENT, "all its folders have vanished")
    closed = changes.unread = {path for path, folder in listed.items() if folder is None}
    # What we may not read has not been deleted.
    found = {it: known[it] for it in known if any(f"{it}/".startswith(f"{c}/") or not c for c in closed)}
    for path, folder in listed.items():
        try:
            if folder and (not folder.cursor or known.get(path) != folder):
                _compare(box, path, known.get(path), folder, changes)
        except PermissionError:
            changes.unread.add(path)
            folder = known.get(path)
        if folder:
            found[path] = folder
    for path in known.keys() - found.keys():
        for copy, delivery in box.copies.within(path):
            changes.gone.add(copy.key)
            changes.unseated.add(delivery)
    return found


def _compare(box: OpenMailbox, path: str, was: Folder | None, folder: Folder, changes: Changes) -> None:
    same = was is not None and was[:2] == folder[:2]
    listing = box.mail.changes(path, was.cursor if was and same else "")
    listed = {copy.id: copy for copy in listing.copies}
    if not same:
        changes.new_folders.add(path)
    if listing.missed:
        changes.missed |= {folder.role}
        changes.fleeting += changes.watched and folder.role is Role.JUNK
    count = len(changes.gone)
    if listing.gone is None:
        rows: Iterable[tuple[Copy, bytes]] = box.copies.within(path)
    else:
        rows = box.copies.at([(path, id) for id in (*listed, *listing.gone)]).values()
    for copy, delivery in rows:
        if copy.id not in listed:
            changes.gone.add(copy.key)
        if not same:
            changes.unseated.add(delivery)
        elif listed.get(copy.id) == copy:
            del listed[copy.id]
    changes.present += listed.values()
    if folder.role is Role.JUNK and not changes.watched and box.row.recorded:
        changes.junk_changed = max(changes.junk_changed, box.mail.changed(path))
        changes.junk_as_recorded = same and not listed and len(changes.gone) == count
