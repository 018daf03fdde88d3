"""The messages at a PATH: one message, an mbox, a Maildir, a folder of messages, or `-`."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, NamedTuple

from spamd.mail.compression import decompress

_FROM_LINE = re.compile(rb"From \S+ .*\d\d?:\d\d.*\d{4}")
_ESCAPED_FROM = re.compile(rb"^>(>*From )", re.MULTILINE)


class Source(NamedTuple):
    """Where one message is. It is small, and any process can read it."""

    name: str
    path: str
    span: tuple[int, int] | None = None
    """Its place in an mbox."""
    data: bytes | None = None
    """The file itself, where it cannot be read twice."""

    def read(self) -> bytes:
        with open(self.path, "rb", buffering=0) if self.data is None else BytesIO(self.data) as file:
            if not self.span:
                return decompress(file.read())
            file.seek(self.span[0])
            return _ESCAPED_FROM.sub(rb"\1", file.read(self.span[1] - self.span[0]))


def find_messages(paths: Iterable[str]) -> Iterator[Source]:
    for path in paths:
        if path == "-":
            yield from _in_file(path, sys.stdin.buffer.read())
        elif os.path.isdir(path):
            yield from _in_folder(path)
        elif os.path.isfile(path):
            yield from _in_file(path)
        else:
            yield from _in_file(path, Path(path).read_bytes())


def _in_folder(folder: str) -> Iterator[Source]:
    """Of a Maildir, its own messages and not its subfolders': Junk is one of those."""
    own = [path for name in ("cur", "new") if os.path.isdir(path := os.path.join(folder, name))]
    for holder in own or [folder]:
        for entry in sorted(os.scandir(holder), key=lambda entry: entry.name):
            if entry.name.startswith("."):
                continue
            if entry.is_dir(follow_symlinks=False) and not own:
                yield from _in_folder(entry.path)
            elif entry.is_file() and "T" not in entry.name.partition(":2,")[2]:
                yield from [Source(entry.path, entry.path)] if own else _in_file(entry.path)


def _in_file(path: str, data: bytes | None = None) -> Iterator[Source]:
    with open(path, "rb") if data is None else BytesIO(data) as file:
        spans = list(_mbox_spans(file))
    if len(spans) < 2:
        yield Source(path, path, None, data)
    else:
        yield from (Source(f"{path}:{n}", path, span, data) for n, span in enumerate(spans, 1))


def _mbox_spans(file: BinaryIO) -> Iterator[tuple[int, int]]:
    first = file.readline(1000)
    if not _FROM_LINE.match(first):
        return
    start, at, blank = 0, len(first), 0
    for line in file:
        if blank and _FROM_LINE.match(line):
            yield start, at - blank
            start = at
        at += len(line)
        blank = len(line) if line in (b"\n", b"\r\n") else 0
    yield start, at - blank
