"""The messages at a command's PATH: one message, an mbox, a Maildir, a folder of messages, or `-`."""

import functools
import mmap
import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO
from typing import IO, NamedTuple

from spamd.errors import SpamdError
from spamd.mail import saved
from spamd.mail.printable import printable

_SMALL_BYTES = 128 * 1024


class Skipped(NamedTuple):
    """A file, or an entry of an mbox, that is not read as mail."""

    name: str
    reason: str

    def messages(self, bare_text: bool = False) -> list[tuple[str, bytes] | Skipped]:
        return [self]


class Source(NamedTuple):
    """Where one message is. It is small, and a forked process can read it too."""

    name: str
    file: str | int | bytes
    """A path, an open file's descriptor, or the file's bytes."""
    span: tuple[int, int] | None = None
    """Its place in an mbox."""

    def read(self) -> bytes:
        file = self.file
        if not self.span:
            return saved.as_message(file if isinstance(file, bytes) else _contents(file))
        start, end = self.span
        if isinstance(file, str):
            with open(file, "rb", buffering=0) as opened:
                return saved.unescaped(os.pread(opened.fileno(), end - start, start))
        return saved.unescaped(
            file[start:end] if isinstance(file, bytes) else os.pread(file, end - start, start)
        )

    def messages(self, bare_text: bool = False) -> list[tuple[str, bytes] | Skipped]:
        """Its name and its bytes, unless it is no mail. With `bare_text`, any text counts as mail."""
        try:
            raw = self.read()
        except OSError as error:
            return [_unreadable(self.name, error)]
        reason = saved.why_no_mail(raw)
        is_mail = not reason or (bare_text and reason == saved.NO_HEADER)
        return [(self.name, raw) if is_mail else Skipped(self.name, reason)]


class SmallFile(NamedTuple):
    """A file in a folder that has not been opened yet. It is one message, or now and then a short mbox."""

    name: str

    def messages(self, bare_text: bool = False) -> list[tuple[str, bytes] | Skipped]:
        try:
            return [it for found in _in_data(self.name, _contents(self.name)) for it in found.messages()]
        except OSError as error:
            return [_unreadable(self.name, error)]


Found = Source | SmallFile | Skipped


def find_unopened(paths: Iterable[str]) -> Iterator[Found]:
    """The small files in folders are left for whoever reads them, which saves opening each twice."""
    for path in paths:
        if path == "-":
            yield from _in_data(path, sys.stdin.buffer.read())
        elif os.path.isdir(path):
            yield from _in_folder(path)
        elif os.path.isfile(path):
            yield from _in_file(path)
        else:
            yield from _in_data(path, _contents(path))


def find_messages(paths: Sequence[str], bare_text: bool = True) -> Iterator[Source]:
    """Only what came from a pipe is held in memory, so these can all be kept. See `report_skipped`.

    With `bare_text`, a text that is named as a path is a message even if it has no header.
    """
    skipped, count = [], 0
    for found in find_unopened(paths):
        for source in _in_file_of_folder(found.name) if isinstance(found, SmallFile) else [found]:
            [message] = source.messages(bare_text and source.name in paths)
            if isinstance(message, Skipped):
                skipped.append(message)
            elif isinstance(source, Source):
                count += 1
                yield source
    report_skipped(skipped, count)


def report_skipped(skipped: Sequence[Skipped], read: int) -> None:
    """Say on standard error how many were skipped, and why. It is an error if none was `read` either."""
    names = defaultdict(list)
    for name, reason in skipped:
        names[reason].append(name)
    lines = [
        printable(f"{name}{f' and {len(more):,} more' if more else ''}: {reason}")
        for reason, (name, *more) in names.items()
    ]
    if skipped and not read:
        raise SpamdError(f"nothing could be read: {'; '.join(lines)}")
    sys.stderr.writelines(f"spamd: skipped {line}\n" for line in lines)


def _in_folder(folder: str) -> Iterator[Found]:
    """Of a Maildir, its own messages and not its subfolders': Junk is one of those."""
    own = [path for name in ("cur", "new") if os.path.isdir(path := os.path.join(folder, name))]
    for holder in own or [folder]:
        for entry in sorted(os.scandir(holder), key=lambda entry: entry.name):
            if entry.name.startswith("."):
                continue
            if entry.is_dir(follow_symlinks=False) and not own:
                yield from _in_folder(entry.path)
            elif not entry.is_file() or "T" in entry.name.partition(":2,")[2]:
                continue
            elif own:
                yield Source(entry.path, entry.path)
            elif os.path.getsize(entry) < _SMALL_BYTES:  # `entry.stat` would keep 600 bytes for each.
                yield SmallFile(entry.path)
            else:
                yield from _in_file_of_folder(entry.path)


def _in_file_of_folder(path: str) -> Sequence[Source | Skipped]:
    """In a folder, one file that cannot be read does not stop the others."""
    try:
        return _in_file(path)
    except OSError as error:
        return [_unreadable(path, error)]


def _in_file(path: str) -> Sequence[Source | Skipped]:
    with open(path, "rb") as file:
        start = file.read(_SMALL_BYTES)
        if saved.is_packed(start):
            file.seek(0)
            return _in_packed(path, file, path)
        if (first := saved.mbox_start(start)) is None:
            return [Source(path, path)]
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as whole:
            return _in_mbox(path, whole, first, path) or [Source(path, path)]


def _in_data(name: str, data: bytes) -> Sequence[Source | Skipped]:
    if saved.is_packed(data):
        return _in_packed(name, BytesIO(data), data)
    first = saved.mbox_start(data)
    return (first is not None and _in_mbox(name, data, first, data)) or [Source(name, data)]


def _in_packed(name: str, file: IO[bytes], whole: str | bytes) -> Sequence[Source | Skipped]:
    """A packed mbox can be of any size, so it is unpacked into a temporary file."""
    chunks = saved.unpacked(file)
    try:
        if (first := saved.mbox_start(start := next(chunks))) is None:
            return [Source(name, whole)]
        spool = _spool(os.getpid())
        first += spool.tell()
        spool.write(start)
        spool.writelines(chunks)
    except saved.DamagedFileError as error:
        return [_unreadable(name, error)]
    spool.flush()
    with mmap.mmap(spool.fileno(), 0, access=mmap.ACCESS_READ) as unpacked:
        return _in_mbox(name, unpacked, first, spool.fileno()) or [Source(name, whole)]


def _in_mbox(
    name: str, data: bytes | mmap.mmap, first: int, file: str | int | bytes
) -> list[Source | Skipped]:
    """Nothing, if it holds only one message: that is read like any other file."""
    if len(spans := saved.mbox_spans(data, first)) < 2:
        return []
    return [
        Skipped(f"{name}:{n}", "deleted, or a mail server's own entry")
        if saved.is_gone(data, span[0])
        else Source(f"{name}:{n}", file, span)
        for n, span in enumerate(spans, 1)
    ]


@functools.cache
def _spool(process: int) -> IO[bytes]:
    """One for each process, since forked processes share a file's position."""
    import tempfile  # Slow to import.

    return tempfile.TemporaryFile()


def _contents(path: str | int) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()


def _unreadable(name: str, error: OSError) -> Skipped:
    return Skipped(name, error.strerror or str(error))
