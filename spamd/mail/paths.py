"""The messages at a PATH: one message, an mbox, a Maildir, a folder of messages, or `-`."""

import mmap
import os
import re
import sys
from collections.abc import Iterable, Iterator
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from spamd.mail.compression import decompress

_SMALL_BYTES = 64 * 1024
_FROM_LINE = re.compile(rb"From \S++ .{0,100}\d:\d\d.{0,30}\d{4}")
_NEXT_FROM_LINE = re.compile(rb"\n" + _FROM_LINE.pattern)
_ESCAPED_FROM = re.compile(rb"^>(>*From )", re.MULTILINE)


class Source(NamedTuple):
    """Where one message is. It is small, and any process can read it."""

    name: str
    path: str
    span: tuple[int, int] | None = None
    """Its place in an mbox."""
    data: bytes | None = None
    """The file itself, where it has been read already."""

    def read(self) -> bytes:
        with open(self.path, "rb", buffering=0) if self.data is None else BytesIO(self.data) as file:
            if not self.span:
                return decompress(file.read())
            file.seek(self.span[0])
            return _ESCAPED_FROM.sub(rb"\1", file.read(self.span[1] - self.span[0]))

    def sources(self) -> "list[Source]":
        return [self]


class SmallFile(NamedTuple):
    """A file that has not been opened yet. It is one message, or now and then a short mbox."""

    name: str

    def sources(self) -> list[Source]:
        """Its messages, which hold its bytes."""
        with open(self.name, "rb", buffering=0) as file:
            return list(_in_file(self.name, file.read()))


def find_messages(paths: Iterable[str]) -> Iterator[Source]:
    """Only what came from a pipe is held in memory, so these can all be kept."""
    for found in find_unopened(paths):
        yield from _in_file(found.name) if isinstance(found, SmallFile) else [found]


def find_unopened(paths: Iterable[str]) -> Iterator[Source | SmallFile]:
    """The small files in folders are left for whoever reads them, which saves opening each twice."""
    for path in paths:
        if path == "-":
            yield from _in_file(path, sys.stdin.buffer.read())
        elif os.path.isdir(path):
            yield from _in_folder(path)
        elif os.path.isfile(path):
            yield from _in_file(path)
        else:
            yield from _in_file(path, Path(path).read_bytes())


def _in_folder(folder: str) -> Iterator[Source | SmallFile]:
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
                yield from _in_file(entry.path)


def _in_file(path: str, data: bytes | None = None) -> Iterator[Source]:
    spans = _mbox_spans(data) if data is not None else _spans_in(path)
    if len(spans) < 2:
        yield Source(path, path, None, data)
    else:
        yield from (Source(f"{path}:{n}", path, span, data) for n, span in enumerate(spans, 1))


def _spans_in(path: str) -> list[tuple[int, int]]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        start = os.read(descriptor, _SMALL_BYTES)
        if len(start) < _SMALL_BYTES or not _FROM_LINE.match(start):
            return _mbox_spans(start)
        with mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as whole:
            return _mbox_spans(whole)
    finally:
        os.close(descriptor)


def _mbox_spans(data: bytes | mmap.mmap) -> list[tuple[int, int]]:
    """Each message ends with a blank line, which is no part of it."""
    if not _FROM_LINE.match(data):
        return []
    starts = [found.start() + 1 for found in _NEXT_FROM_LINE.finditer(data)]
    starts = [0, *(start for start in starts if _blank_before(data, start))]
    ends = [end - _blank_before(data, end) for end in (*starts[1:], len(data))]
    return list(zip(starts, ends, strict=True))


def _blank_before(data: bytes | mmap.mmap, at: int) -> int:
    before = data[max(0, at - 3) : at]
    return 2 if before == b"\n\r\n" else int(before.endswith(b"\n\n"))
