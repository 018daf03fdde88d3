"""Mail in flight, under one memory budget for all listeners and workers.

A small message stays in memory, within its process's part of an eighth of the budget. Any other arrives into
a nameless file, and once it is whole waits for room in the rest of the budget, which all processes share.
A message that waits holds no memory, and one that holds memory waits for no more, so none can block another
for good.
"""

import asyncio
import fcntl
import logging
import os
import shutil
import struct
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from io import BufferedRandom, BytesIO
from typing import IO, Self, cast

from spamd import troubles
from spamd.errors import SpamdError
from spamd.settings.root import Settings

log = logging.getLogger(__name__)

COST = 4
"""Reading a message and passing it on takes up to this many times its size."""
SMALL_BYTES = 1024 * 1024
WAIT_SECONDS = 60.0
"""Then the message is deferred. Postfix waits 100 seconds for a filter before its queue, and Exim 120."""

_POLL_SECONDS = 0.01
_ENTRY = struct.Struct("Q")
_TOPIC = "spool"


class NoRoomError(SpamdError):
    """The message cannot be held now. The client must be told to try again."""


class Budget:
    """This process's use of the budget. A file that all workers have open has an entry for each of them."""

    def __init__(self) -> None:
        self.small = 0
        self.large = 0
        self._file: int | None = None
        self._place = 0

    def share(self, descriptor: int, place: int) -> None:
        """A worker takes the place of the one that it replaces, and so clears what that one held."""
        self._file, self._place = descriptor, place
        self.add(0)

    def add(self, size: int) -> None:
        self.large += size
        if self._file is not None:
            os.pwrite(self._file, _ENTRY.pack(self.large), self._place * _ENTRY.size)

    async def take(self, size: int, total: int) -> None:
        """Wait for room, in turn, so that smaller messages cannot starve a large one."""
        async with _turns(asyncio.get_running_loop()):
            while not self._lock(fcntl.LOCK_EX | fcntl.LOCK_NB):
                await asyncio.sleep(_POLL_SECONDS)
            try:
                while self._used() + min(size, total) > total:
                    await asyncio.sleep(_POLL_SECONDS)
                self.add(size)
            finally:
                self._lock(fcntl.LOCK_UN)

    def _used(self) -> int:
        if self._file is None:
            return self.large
        return sum(size for (size,) in _ENTRY.iter_unpack(os.pread(self._file, 4096, 0)))

    def _lock(self, operation: int) -> bool:
        with suppress(BlockingIOError):
            if self._file is not None:
                fcntl.lockf(self._file, operation)
            return True
        return False


budget = Budget()


class Spool:
    """One message. Use it on the event loop only, and close it once the message has been passed on."""

    def __init__(self, settings: Settings) -> None:
        """Only the first `network.max_message_mb` are kept."""
        self.size = 0
        """Of all that was written."""
        self._settings = settings
        self._limit = settings.network.max_message_bytes
        self._total = settings.network.memory_mb << 20
        self._small_total = self._total // 8 // settings.workers
        self._file: IO[bytes] = BytesIO()
        self._small = self._large = 0
        self._fault = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def whole(self) -> bool:
        return self.size <= self._limit

    def write(self, data: bytes) -> None:
        """It never fails, so that the client can be heard out. `read` tells of a full disk."""
        room, self.size = self._limit - self.size, self.size + len(data)
        kept = data if len(data) <= room else data[: max(0, room)]
        if self._fault:
            return
        try:
            if isinstance(self._file, BytesIO):
                cost = COST * len(kept)
                if self.size <= SMALL_BYTES and budget.small + cost <= self._small_total:
                    self._small += cost
                    budget.small += cost
                else:
                    self._spill(self._file.getvalue())
            self._file.write(kept)
        except OSError as error:
            self._fault = str(error.strerror)
            self.close()

    async def unpack(self, pieces: Callable[[IO[bytes]], Iterator[bytes]]) -> None:
        """Replace compressed content with the `pieces` that are read from it, up to the limit."""
        if self._fault:
            return
        packed, self._file, self.size = self._file, BytesIO(), 0
        try:
            with packed:
                packed.seek(0)
                for piece in pieces(packed):
                    self.write(piece)
                    if not self.whole:
                        break
                    await asyncio.sleep(0)
        except OSError as error:
            self._fault = str(error.strerror)

    async def read(self, top: bytes = b"") -> bytes:
        """The message, after `top`. Call it once. Raises NoRoomError."""
        if isinstance(self._file, BytesIO) and not self._fault:
            return top + self._file.getvalue()
        try:
            if not self._fault:
                self._release()
                cost = COST * min(self.size, self._limit)
                async with asyncio.timeout(WAIT_SECONDS):
                    await budget.take(cost, self._total - self._total // 8)
                self._large = cost
                troubles.report(_TOPIC, "")
                return await asyncio.to_thread(_load, self._file, top)
        except TimeoutError:
            log.warning('mail is deferred, since other mail fills the memory; see "network.memory_mb"')
            raise NoRoomError("the filter is busy with other mail") from None
        except OSError as error:
            self._fault = str(error.strerror)
        trouble = f"large mail is deferred, since it cannot be spooled: {self._fault}"
        log.error("%s", trouble)
        troubles.report(_TOPIC, trouble)
        raise NoRoomError(f"the message cannot be spooled: {self._fault}")

    def close(self) -> None:
        self._release()
        with suppress(OSError):
            self._file.close()

    def _spill(self, written: bytes) -> None:
        """The state's folder is on a disk, where the temporary one is often in memory."""
        folder = None
        with suppress(OSError):
            state = self._settings.state_folder
            if os.access(state, os.W_OK) and shutil.disk_usage(state).free > 2 * self._limit:
                folder = state
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._file.write(written)
        self._release()

    def _release(self) -> None:
        budget.small -= self._small
        if self._large:
            budget.add(-self._large)
        self._small = self._large = 0


def _load(file: IO[bytes], top: bytes) -> bytes:
    """The kernel makes the only copy, and other threads run meanwhile. BytesIO shares its bytes."""
    with file, BytesIO(bytes(len(top) + file.tell())) as whole:
        whole.write(top)
        file.seek(0)
        with whole.getbuffer()[len(top) :] as rest:
            cast(BufferedRandom, file).readinto(rest)
        return whole.getvalue()


@lru_cache(maxsize=1)
def _turns(loop: asyncio.AbstractEventLoop) -> asyncio.Lock:
    return asyncio.Lock()
