"""Child processes that parse markup for the daemon, so that a crash or an overrun costs only one message.

One child stays, and the event loop waits for it a moment at most. Threads use it too, for small jobs. For
the others more are started, which end when they are idle. Outside `isolated`, a process parses by itself.
"""

import marshal
import os
import queue
import select
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from subprocess import PIPE, Popen

from spamd import troubles
from spamd.errors import SpamdError
from spamd.mail.markup import SVG, Page, Source, frame, read_markup

_MOMENT_SECONDS, _SECONDS_A_MESSAGE = 0.02, 0.002
_STALLED_SECONDS = 10.0
"""A child ends itself when it has used too much CPU. One that is silent for this long is ended."""
_IDLE_SECONDS = 10.0
_SMALL_JOB_BYTES = 512 * 1024
"""So much ordinary HTML takes about half of the moment that the loop waits."""
_PIPE_BYTES = 256 * 1024
"""Enough for a batch of ordinary pages, which then passes in one call."""
_CAUSES = {-signal.SIGPROF: "it took too long", os.EX_OSERR: "it took too much memory"}


class ParserError(SpamdError):
    """The parser crashed or overran on this message."""


class BusyError(Exception):
    """The event loop cannot wait for this markup. A thread can."""


class _Child:
    def __init__(self, idle_seconds: float) -> None:
        """It owes a first reply, which says that it is ready."""
        # Not the loop's own way to spawn: uvloop calls setuid, which the service's unit denies.
        command = [sys.executable, "-P", "-m", "spamd.mail.markup", str(idle_seconds)]
        # It gets Python's own allocator: mimalloc reserves more at once than the child's limit of memory.
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONMALLOC": ""}
        self._process = Popen(
            command, 0, stdin=PIPE, stdout=PIPE, env=environment, start_new_session=True, pipesize=_PIPE_BYTES
        )
        threading.Thread(target=self._process.wait, name="reaper", daemon=True).start()
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout
        os.set_blocking(self._requests.fileno(), False)
        self._poll = select.poll()
        self._poll.register(self._replies, select.POLLIN)
        self._unsent, self._received = memoryview(b""), b""
        self.owes = True
        self.asked = time.monotonic()

    @property
    def has_ended(self) -> bool:
        return self._replies.closed

    def is_ready(self) -> bool:
        """Whether it can be asked. This drops a reply that was given up on, and clears away a dead child."""
        with suppress(ParserError):
            if self.owes:
                self.wait(0)
            elif self._poll.poll(0):
                self.end()
        return not (self.owes or self.has_ended)

    def ask(self, batch: list[list[Source]], seconds: float) -> list[list[Page]] | None:
        self._unsent, self.owes, self.asked = memoryview(frame(batch)), True, time.monotonic()
        return self.wait(seconds)

    def wait(self, seconds: float) -> list[list[Page]] | None:
        """The reply, or None if it has not come by then. Raises ParserError, once the child has ended."""
        deadline = time.monotonic() + seconds
        while len(self._received) < 4 + int.from_bytes(self._received[:4]):
            if self._unsent:
                self._send()
            if self._unsent:
                self._poll.register(self._requests, select.POLLOUT)
            ready = dict(self._poll.poll(max(0.0, deadline - time.monotonic()) * 1000))
            if self._unsent:
                self._poll.unregister(self._requests)
            if not ready:
                if time.monotonic() - self.asked < _STALLED_SECONDS:
                    return None
                raise ParserError(f"the HTML parser failed: {self.end('it gave no answer')}")
            if self._replies.fileno() in ready:
                if not (data := self._replies.read(_PIPE_BYTES)):
                    raise ParserError(f"the HTML parser failed: {self.end()}")
                self._received += data
        pages: list[list[Page]] = marshal.loads(self._received[4:])
        self._received, self.owes = b"", False
        return pages

    def end(self, cause: str = "") -> str:
        """Returns why it ended."""
        self._process.kill()
        self._requests.close()
        self._replies.close()
        status = self._process.wait()
        return cause or _CAUSES.get(status) or f"it ended with status {status}"

    def _send(self) -> None:
        with suppress(BrokenPipeError):  # The other pipe then tells that it has ended.
            self._unsent = self._unsent[self._requests.write(self._unsent) or 0 :]


class _Children:
    def __init__(self, for_loop: bool) -> None:
        self._resident = _Child(0) if for_loop else None
        self._using_resident = threading.Lock()
        self._idle: queue.LifoQueue[_Child] = queue.LifoQueue()
        self._taking = threading.Lock()
        self._busy: set[_Child] = set()
        self._start_seconds = 0.0

    def parse(self, batch: list[list[Source]]) -> list[list[Page]]:
        if sum(len(data) for sources in batch for _, data, _ in sources) <= _SMALL_JOB_BYTES:
            with suppress(BusyError), self._resident_child() as child:
                return self._ask(child, batch)
        with self._taking:
            self._busy.add(child := self._take())
        try:
            pages = self._ask(child, batch)
        finally:
            self._busy.discard(child)
        self._idle.put(child)
        return pages

    def parse_promptly(self, batch: list[list[Source]]) -> list[list[Page]]:
        """A thread tries again whatever fails here, since the child may have ended for another reason."""
        if any(kind == SVG for sources in batch for kind, _, _ in sources):  # Its library is slow to import.
            raise BusyError
        patience = _MOMENT_SECONDS + len(batch) * _SECONDS_A_MESSAGE
        with suppress(OSError, ParserError), self._resident_child(start=True) as child:
            if (pages := child.ask(batch, patience)) is not None:
                return pages
        raise BusyError

    def end(self) -> None:
        for child in filter(None, [self._resident, *self._idle.queue]):
            child.end()

    @staticmethod
    def _ask(child: _Child, batch: list[list[Source]]) -> list[list[Page]]:
        pages = child.ask(batch, _STALLED_SECONDS)
        assert pages is not None
        return pages

    @contextmanager
    def _resident_child(self, start: bool = False) -> Iterator[_Child]:
        """Raises BusyError unless it is ready, or its present job ends within a moment of its beginning."""
        began = child.asked if (child := self._resident) else 0.0
        if not self._using_resident.acquire(timeout=max(0.0, began + _MOMENT_SECONDS - time.monotonic())):
            raise BusyError
        try:
            if not self._resident and start:
                self._resident = _Child(0)
            if not (child := self._resident) or not child.is_ready():
                raise BusyError
            yield child
        finally:
            if self._resident and self._resident.has_ended:
                self._resident = None
            self._using_resident.release()

    def _take(self) -> _Child:
        """It waits for a busy child as long as the last took to start, so a burst starts no crowd of them."""
        with suppress(queue.Empty):
            while child := self._idle.get(timeout=self._start_seconds if self._busy else 0):
                if child.is_ready() and time.monotonic() - child.asked < _IDLE_SECONDS:
                    return child
                child.end()
        try:
            child = _Child(2 * _IDLE_SECONDS)
            child.wait(_STALLED_SECONDS)
        except (OSError, ParserError) as error:
            troubles.report("parser", trouble := f"HTML mail is not judged, since no parser starts: {error}")
            raise ParserError(trouble) from error
        troubles.report("parser", "")
        self._start_seconds = time.monotonic() - child.asked
        return child


_children: _Children | None = None


@contextmanager
def isolated(for_loop: bool = True) -> Iterator[None]:
    """Within this, markup is parsed in child processes, whichever thread reads a message."""
    global _children
    outer, own = _children, _Children(for_loop)
    _children = own
    try:
        yield
    finally:
        _children = outer
        own.end()


def parse(batch: list[list[Source]], promptly: bool = False) -> list[list[Page]]:
    """The markup of several messages, in one exchange. Raises ParserError, or if `promptly` BusyError."""
    if not _children:
        return read_markup(batch)
    return _children.parse_promptly(batch) if promptly else _children.parse(batch)
