"""Which daemons are up on this host. Each holds a lock on a note in the state folder, which dies with it."""

import fcntl
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec

log = logging.getLogger(__name__)


class Daemon(msgspec.Struct, frozen=True):
    pid: int
    started: float
    version: str
    workers: int
    addresses: dict[str, str]


def running(folder: Path) -> list[Daemon]:
    return [daemon for path in sorted(folder.glob("daemon-*.json")) if (daemon := _holder(path))]


@contextmanager
def present(folder: Path, daemon: Daemon) -> Iterator[None]:
    """Be listed by `running`. If the folder cannot be written to, the daemon runs all the same."""
    path = folder / f"daemon-{daemon.pid}.json"
    draft = path.with_suffix(".new")
    with ExitStack() as stack:
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            for other in folder.glob("daemon-*.json"):
                if not _holder(other):
                    other.unlink(missing_ok=True)
            stack.callback(draft.unlink, missing_ok=True)
            note = stack.enter_context(draft.open("wb", buffering=0))
            draft.chmod(0o644)  # It holds no secret, and the folder's owner must be able to read root's.
            fcntl.flock(note, fcntl.LOCK_EX)
            note.write(msgspec.json.encode(daemon))
            draft.rename(path)
            stack.callback(path.unlink, missing_ok=True)
        except OSError as error:
            log.warning("`spamd status` will not see this daemon: %s: %s", folder, error.strerror)
        yield


def _holder(path: Path) -> Daemon | None:
    with suppress(FileNotFoundError), path.open("rb") as note:
        try:
            fcntl.flock(note, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return msgspec.json.decode(note.read(), type=Daemon)
    return None
