"""How a mailbox differs from its records: by a look at the files that events named, or by a whole scan."""

import contextlib
import errno
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from spamd.maildir.files import File, Key
from spamd.maildir.maildir import Maildir, Mark
from spamd.mailstore.roles import Role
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
    named: dict[Key, list[File]] = {}
    for file in hints.files:
        named.setdefault(file.key, []).insert(0, file)
    known = {key: copy.file for key, copy in visit.ledger.copies_at(named).items()}
    for key, names in list(named.items()):
        if key in known:
            names.append(known[key])
        elif key not in hints.created and visit.mailbox.recorded:
            del named[key]
    changes, existing = Changes(), _find(visit.maildir, named, hints.left)
    for key, names in named.items():
        found, was = existing.get(key), known.get(key)
        if found and found != was:
            changes.present.append(found)
        elif was and not found:
            changes.gone.add(key)
        elif not found:
            changes.missed |= {visit.role(names[0])}
    return changes


def _find(maildir: Maildir, named: dict[Key, list[File]], left: set[File]) -> dict[Key, File]:
    """A folder may be vast, so it is searched only for a file that may have a name we have not heard yet."""
    found: dict[Key, File] = {}
    sought: dict[str, set[str]] = {}
    for (folder, unique), names in named.items():
        if file := next(filter(maildir.status, dict.fromkeys(names)), None):
            found[file.key] = file
        elif not left.issuperset(names):
            sought.setdefault(folder, set()).add(unique)
    for folder, uniques in sought.items():
        found |= {file.key: file for file in maildir.files(folder, uniques).values()}
    return found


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
    again = visit.maildir.files(path, {was.unique for was in absent}) if absent else {}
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
