"""A user's mail client, acting on the files as Dovecot does for it."""

import itertools
import os
import time
from pathlib import Path

_serial = itertools.count()


def _name():
    return f"{time.time_ns()}.M{next(_serial)}P{os.getpid()}.client"


class Client:
    """Folders are named as on disk, and "" is the Inbox. Each action returns the path that results."""

    def __init__(self, maildir, folders=("", ".Junk")):
        self.maildir = Path(maildir)
        for folder in folders:
            self.create(folder)

    def create(self, folder):
        for holder in ("tmp", "new", "cur"):
            (self.maildir / folder / holder).mkdir(parents=True, exist_ok=True)

    def files(self, folder=""):
        return sorted(
            path for holder in ("new", "cur") for path in (self.maildir / folder / holder).iterdir()
        )

    def find(self, text, folder=""):
        (path,) = (path for path in self.files(folder) if text in path.read_bytes())
        return path

    def append(self, raw, folder="", flags="", age=0):
        """Store a new file, as APPEND, a delivery agent or mbsync does."""
        draft = self._draft(folder)
        draft.write_bytes(raw)
        if age:
            os.utime(draft, (time.time() - age,) * 2)
        return self._publish(draft, flags)

    def copy(self, path, folder):
        draft = self._draft(folder)
        os.link(path, draft)
        return self._publish(draft, path.name.partition(":2,")[2])

    def move(self, path, folder):
        moved = self.copy(path, folder)
        path.unlink()
        return moved

    def rename(self, folder, name):
        (self.maildir / folder).rename(self.maildir / name)

    def has(self, folder):
        return (self.maildir / folder).exists()

    def flag(self, path, flags):
        """`flags` are letters, or a list of letters and keywords."""
        flags = "".join(sorted(it if len(it) == 1 else self._letter(path.parent.parent, it) for it in flags))
        return path.rename(path.parent.parent / "cur" / f"{path.name.partition(':')[0]}:2,{flags}")

    def _letter(self, folder, keyword):
        listing = folder / "dovecot-keywords"
        names = listing.read_text().split()[1::2] if listing.exists() else []
        names += [keyword] * (keyword not in names)
        listing.write_text("".join(f"{n} {name}\n" for n, name in enumerate(names)))
        return chr(ord("a") + names.index(keyword))

    def _draft(self, folder):
        if not (self.maildir / folder / "tmp").exists():
            self.create(folder)
        return self.maildir / folder / "tmp" / _name()

    def _publish(self, draft, flags):
        folder = draft.parent.parent
        return draft.rename(
            folder / "cur" / f"{draft.name}:2,{flags}" if flags else folder / "new" / draft.name
        )
