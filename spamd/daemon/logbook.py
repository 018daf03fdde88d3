"""The log, on standard error. A thread writes it in batches, so that a slow reader holds up no mail."""

import logging
import os
import queue
import re
import select
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache

from msgspec import Struct

from spamd.envelope import Envelope
from spamd.filter.actions import shown
from spamd.filter.scanner import Judged
from spamd.lesson import Lesson
from spamd.mail.printable import printable
from spamd.verdict import Verdict, label

_MOST_WAITING = 50_000
_BATCH_SECONDS = 0.1
_SPACE = re.compile(r"\s")
_PRIORITIES = {logging.INFO: "<6>", logging.WARNING: "<4>"}
"""Prefixes from sd-daemon(3). Anything worse is an error, <3>."""


class _VerdictLine(Struct):
    """It is put into words with its batch, which is quicker than between two messages."""

    verdict: Verdict
    user: str | None
    envelope: Envelope
    id: str
    identity: bytes
    message_id: bytes

    def __str__(self) -> str:
        verdict = self.verdict
        tests = " tests=" + ",".join([name for name, _ in verdict.reasons]) if verdict.reasons else ""
        return (
            f"verdict={verdict.label} score={shown(verdict.score)} user={_word(self.user)} "
            f"way={self.envelope.way} id={self.id} identity={self.identity.hex()} "
            f"queue_id={_word(self.envelope.queue_id)} "
            f"message_id={_word(self.message_id.strip().decode(errors='replace'))}{tests}"
        )


_Line = str | _VerdictLine


class Logbook(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._lines: queue.SimpleQueue[tuple[float, int, _Line] | None] = queue.SimpleQueue()
        self._lost = 0
        standard_error = os.fstat(2)
        self._journald = (
            os.environ.get("JOURNAL_STREAM") == f"{standard_error.st_dev}:{standard_error.st_ino}"
        )

    @classmethod
    @contextmanager
    def open(cls) -> Iterator[Logbook]:
        logbook = cls()
        logging.basicConfig(handlers=[logbook], format="%(message)s", force=True)
        logging.getLogger("spamd").setLevel(logging.INFO)
        writer = threading.Thread(target=logbook._write, name="log", daemon=True)
        writer.start()
        try:
            yield logbook
        finally:
            logbook._lines.put(None)
            writer.join(2)

    def verdict(self, judged: Judged) -> None:
        """This skips `logging`, whose record alone costs several times the rest."""
        document = judged.document
        message_id = document.message.first.get(b"message-id", b"")[:1000]
        line = _VerdictLine(
            judged.verdict, judged.user, judged.envelope, judged.id, document.identity, message_id
        )
        self._add(judged.time, logging.INFO, line)

    def lesson(self, lesson: Lesson) -> None:
        line = f"lesson={lesson.kind} as={label(lesson.spam)} user={_word(lesson.user)}"
        self._add(time.time(), logging.INFO, f"{line} id={lesson.identity.hex()}")

    def emit(self, record: logging.LogRecord) -> None:
        for line in self.format(record).splitlines():
            self._add(record.created, record.levelno, printable(line, 900))

    def _add(self, when: float, level: int, line: _Line) -> None:
        if self._lines.qsize() < _MOST_WAITING:
            self._lines.put((when, level, line))
        else:
            self._lost += 1

    def _write(self) -> None:
        while True:
            batch = [self._lines.get(), *(self._lines.get() for _ in range(self._lines.qsize()))]
            if self._lost:
                batch.append(
                    (time.time(), logging.WARNING, f"{self._lost} lines were lost: the log was not read")
                )
                self._lost = 0
            text = "".join([self._prefixed(*line) for line in batch if line]).encode()
            with suppress(OSError):  # A full disk or a closed pipe must not end the log for good.
                while text:
                    # Writes of up to this size are whole, so the lines of several workers do not mix.
                    text = text[os.write(2, text[: text.rfind(b"\n", 0, select.PIPE_BUF) + 1 or None]) :]
            if None in batch:
                return
            time.sleep(_BATCH_SECONDS)

    def _prefixed(self, when: float, level: int, line: _Line) -> str:
        if self._journald:
            return f"{_PRIORITIES.get(level, '<3>')}{line}\n"
        severity = "" if level == logging.INFO else f"{logging.getLevelName(level).lower()}: "
        return f"{_clock(int(when))} {severity}{line}\n"


@lru_cache(maxsize=1)
def _clock(second: int) -> str:
    return time.strftime("%F %T", time.localtime(second))


def _word(text: str | None) -> str:
    """Text from mail as one field of a line, so that it cannot pass for other fields."""
    return _SPACE.sub(r"\\x20", printable(text, 200)) if text else "-"
