"""Reading a message's HTML and SVG. This is the only use of a native parser, and the daemon leaves it to a
child process, which runs this module. What goes in and out is plain data."""

import marshal
import os
import resource
import select
import signal
import sys
from contextlib import suppress
from typing import BinaryIO

from spamd.mail.charsets import decode
from spamd.mail.stages import Staged, by_stages

HTML, SVG = "text/html", "image/svg+xml"

MAX_TAGS = 8000
"""Tags past this, over all parts, are only stripped."""
MAX_CPU_SECONDS = 0.8
MAX_MEMORY_BYTES = 256 * 1024 * 1024
_STAGED_BYTES = 128 * 1024
"""The trees of so much markup are in memory at once, or that of one larger message."""

Source = tuple[str, bytes, str]
"""A type, the bytes, and their charset if it is known."""
Page = tuple[str, list[tuple[str, str]], list[str], dict[str, int]]
"""The visible text, the links' targets and texts, the images, and the hidden characters by their means."""


def read_markup(batch: list[list[Source]]) -> list[list[Page]]:
    """The pages of each of several messages."""
    groups: list[list[Staged[list[Page]]]] = [[]]
    room = _STAGED_BYTES
    for sources in batch:
        if (size := sum(len(data) for _, data, _ in sources)) > room:
            groups.append([])
            room = _STAGED_BYTES
        groups[-1].append(_read(sources))
        room -= size
    return [pages for group in groups for pages in by_stages(group)]


def _read(sources: list[Source]) -> Staged[list[Page]]:
    pages, tags = [], MAX_TAGS
    for kind, data, charset in sources:
        text = decode(data, charset)
        yield
        # Only the process that parses pays for these imports, and few messages have SVG.
        if kind == SVG:
            from spamd.mail.svg import read_svg

            pages.append(read_svg(text, tags))
        else:
            from spamd.mail.html import read_html

            pages.append((yield from read_html(text, tags)))
        if len(pages) < len(sources):
            tags -= min(tags, text.count("<"))
    return pages


def frame(value: list[list[Source]] | list[list[Page]]) -> bytes:
    data = marshal.dumps(value)
    return len(data).to_bytes(4) + data


def _serve(requests: BinaryIO, replies: BinaryIO, idle_seconds: float) -> None:
    """Answer until the pipe closes or, if `idle_seconds` is not 0, stays silent. Any failure ends it.

    A request has the sources of each of several messages.
    """
    for limit, most in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_DATA, MAX_MEMORY_BYTES)):
        with suppress(ValueError, OSError):  # It is lower already.
            resource.setrlimit(limit, (most, most))
    pages = read_markup([[(HTML, b"", "")]])
    while True:
        replies.write(frame(pages))
        replies.flush()
        if idle_seconds and not select.select([requests], [], [], idle_seconds)[0]:
            return
        if not (size := int.from_bytes(requests.read(4))):
            return
        signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS)  # Its signal kills, also in native code.
        pages = read_markup(marshal.loads(requests.read(size)))


if __name__ == "__main__":
    try:
        _serve(sys.stdin.buffer, sys.stdout.buffer, float(sys.argv[1]))
    except Exception as error:  # A traceback could quote the message.
        os._exit(os.EX_OSERR if isinstance(error, MemoryError) else os.EX_SOFTWARE)
