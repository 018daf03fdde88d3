"""How a mailbox differs from its records: by a look at the files that events named, or by a whole scan."""

import contextlib
import errno
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from spamd.maildir.files import File, Key
from spamd.maildir.maildir import Mark
from spamd.maildir.roles import Role
from spamd.watcher.events import Hints
from spamd.watcher.visit import Visit

Folders = dict[str, tuple[Role, Mark]]


@dataclass
class Changes:
    watched: bool = True
    """They happened before our eyes."""
    present: list[File] = field(default_factory=list)
    """Files that are new, or have a new name."""
    gone: set[Key] = field(default_factory=set)
    quiet: set[Key] = field(default_factory=set)
    """Those of `present` that nobody moved: their folder got another name or role."""
    missed: frozenset[Role] = frozenset()
    """Where a file has lately come and gone before we could read it."""
    folders: Folders | None = None
    """After a scan, what to store once all else is done."""
    unread: set[str] = field(default_factory=set)
    """The folders in which something could not be read."""
    rest: Callable[[], None] = lambda: None
    """Called for each message that is read, to give way to delivery."""


def hinted(visit: Visit, hints: Hints) -> Changes:
    """What has become of the files that events named."""
    changes = Changes()
    named: dict[Key, list[File]] = {}
    for file in hints.files:
        named.setdefault(file.key, []).insert(0, file)
    known = visit.ledger.copies_at(named)
    listings: dict[str, dict[str, File]] = {}
    for key, names in named.items():
        was = known[key].file if key in known else None
        if not was and key not in hints.created and visit.mailbox.recorded:
            continue
        found = next((file for file in names if visit.maildir.status(file)), None)
        if not found:
            folder, unique = key
            if folder not in listings:
                listings[folder] = visit.maildir.files(folder)
            found = listings[folder].get(unique)
        if found and found != was:
            changes.present.append(found)
        elif was and not found:
            changes.gone.add(key)
        elif not found:
            changes.missed |= {visit.role(names[0])}
    return changes


def folders_are_as_recorded(visit: Visit, paths: Iterable[str]) -> bool:
    """If not, events may be about a folder that was renamed, and only a scan can tell."""
    known = visit.ledger.folders()
    return all(
        path in known
        and known[path][0] is visit.roles.of(path)
        and visit.maildir.inode(path) == known[path][1].inode
        for path in paths
    )


def scanned(visit: Visit) -> Changes:
    """All differences. Folders whose marks are as recorded are not listed."""
    known, marks = visit.ledger.folders(), visit.maildir.folders()
    changes = Changes(unread={path for path, mark in marks.items() if mark is None})
    if known and not marks:
        raise FileNotFoundError(errno.ENOENT, "all its folders have vanished", visit.maildir.path)
    # What we may not read has not been deleted.
    found = {path: was for path, was in known.items() if any(_within(path, c) for c in changes.unread)}
    former = {mark.inode: path for path, (_, mark) in known.items()}
    for path, mark in marks.items():
        if mark is None:
            continue
        role = visit.roles.of(path)
        try:
            if not mark.version or known.get(path) != (role, mark):
                recast = path in known and known[path][0] is not role
                _compare(visit, changes, path, former.get(mark.inode, path), recast)
        except PermissionError:
            changes.unread.add(path)
            with contextlib.suppress(KeyError):
                found[path] = known[path]
        else:
            found[path] = role, mark
    for path in known.keys() - found.keys():
        changes.gone.update(file.key for file in visit.ledger.files_in(path))
    changes.folders = None if found == known else found
    return changes


def _compare(visit: Visit, changes: Changes, path: str, former_path: str, recast: bool) -> None:
    listed, absent = visit.maildir.files(path), []
    for was in visit.ledger.files_in(path):
        file = listed.pop(was.unique, None)
        if file is None:
            absent.append(was)
        elif file != was or recast:
            changes.present.append(file)
            changes.quiet.update([file.key] * recast)
    # A listing can miss a file that is renamed meanwhile.
    again = visit.maildir.files(path) if absent else {}
    changes.gone.update(was.key for was in absent if was.unique not in again)
    changes.present += [again[was.unique] for was in absent if was.unique in again]
    # Names begin with the time of delivery.
    changes.present += sorted(listed.values(), key=lambda file: file.name)
    if former_path != path:
        changes.quiet.update(
            (path, was.unique) for was in visit.ledger.files_in(former_path) if was.unique in listed
        )


def _within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/") or not folder
