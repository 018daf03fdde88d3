"""Logging in, and backing off, so that a refused login cannot lock the account."""

import contextlib
import errno
import os
import signal
import ssl
import subprocess
import threading
import time
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from spamd.imap.connection import Connection, RefusedLoginError
from spamd.settings.imap import Imap

REFUSED = (60.0, 4, 3600.0)
"""After a refusal: the first pause in seconds, its growth, and the longest."""
INTERRUPTED = (0.5, 3, 300.0)
"""After a login that got no clear answer, or a failure of the password command."""
UNREACHABLE = (0.25, 2, 30.0)
MASTER_REFUSALS = 3
"""After so many refusals in a row, the fault is taken to be the master password's, and not the users'."""
_TEMPORARY = ("UNAVAILABLE", "SERVERBUG", "INUSE", "LIMIT")


@dataclass
class Pause:
    reason: str
    refused: bool
    seconds: float
    until: float

    @property
    def is_lasting(self) -> bool:
        """Dovecot may call it an internal error that a user does not exist."""
        return self.refused or self.seconds >= INTERRUPTED[-1]

    @property
    def in_force(self) -> bool:
        return time.monotonic() < self.until


class Logins:
    def __init__(self, entry: Imap) -> None:
        self.entry = entry
        self.pauses: dict[str | None, Pause] = {}
        """For each user whose last login failed, and under None for the whole server."""
        self.accepted: str | None = None
        """The user of the latest login, unless a refusal since has put the password in doubt."""
        self._refusals = 0
        self._refused_secret = ""
        self._doubt = threading.Lock()

    def connect(self, user: str) -> Connection:
        """A new connection of this user's. While backing off, it fails at once."""
        if self.accepted is None:
            # One at a time, or a wrong password would be tried by every thread.
            with self._doubt:
                if self.accepted is None:
                    return self._connect(user)
        return self._connect(user)

    def check(self, user: str | None = None) -> None:
        """Raises while the server, or this user, is not to be tried."""
        for pause in filter(None, (self.pauses.get(None), self.pauses.get(user))):
            if pause.in_force and not (pause.refused and self._password_is_new()):
                raise ConnectionRefusedError(errno.ECONNREFUSED, pause.reason)

    def _connect(self, user: str) -> Connection:
        self.check(user)
        whom, schedule = None, INTERRUPTED
        try:
            secret = read_secret(self.entry)
            schedule = UNREACHABLE
            connection = Connection(self.entry, _tls(self.entry.ca_file))
            whom, schedule = user, INTERRUPTED
            connection.log_in(self.entry.login_for(user), secret)
        except OSError as error:
            reason = str(error.strerror)
            if isinstance(error, RefusedLoginError) and error.code not in _TEMPORARY:
                schedule, self._refused_secret = REFUSED, secret
                if error.code != "AUTHORIZATIONFAILED":  # That says that the password was right (RFC 5530).
                    self.accepted, self._refusals = None, self._refusals + 1
                    if self.entry.is_master and self._refusals >= MASTER_REFUSALS:
                        self._pause(None, reason, schedule)
            self._pause(whom, reason, schedule)
            raise ConnectionRefusedError(errno.ECONNREFUSED, reason) from None
        self.accepted, self._refusals = user, 0
        self.pauses.pop(None, None)
        self.pauses.pop(user, None)
        return connection

    def _pause(self, user: str | None, reason: str, schedule: tuple[float, int, float]) -> None:
        (first, growth, longest), last = schedule, self.pauses.get(user)
        refused = schedule is REFUSED
        if last and last.in_force and last.refused == refused and user is None:
            return  # Other threads met the same outage.
        seconds = min(longest, last.seconds * growth) if last and last.refused == refused else first
        self.pauses[user] = Pause(reason, refused, seconds, time.monotonic() + seconds)

    def _password_is_new(self) -> bool:
        """A corrected file ends the pauses. A command's output may differ each time, and still be wrong."""
        with contextlib.suppress(OSError):
            if self.entry.password_file and read_secret(self.entry) != self._refused_secret:
                self._refusals = 0
                for pause in list(self.pauses.values()):
                    pause.until = 0
                return True
        return False


def read_secret(entry: Imap) -> str:
    """The password or the token."""
    source = entry.password_file or "the password command"
    try:
        raw = Path(source).expanduser().read_bytes() if entry.password_file else _output(entry)
        secret = raw.decode("utf-8-sig").lstrip("\r\n").partition("\n")[0].removesuffix("\r")
    except OSError as error:
        raise OSError(error.errno, f"no password from {source}: {error.strerror}") from None
    except UnicodeError:
        secret = ""
    if not secret or "\0" in secret or "\r" in secret:
        raise OSError(errno.EINVAL, f"no password from {source}: it gives no line of UTF-8 text")
    return secret


def _output(entry: Imap) -> bytes:
    """Neither the command nor its errors are shown, since they may hold a secret."""
    closed = subprocess.DEVNULL
    with subprocess.Popen(
        entry.password_command,
        shell=True,
        stdin=closed,
        stdout=subprocess.PIPE,
        stderr=closed,
        process_group=0,
    ) as process:
        try:
            output, _ = process.communicate(timeout=entry.timeout_seconds)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise OSError(errno.ETIMEDOUT, "it does not finish in time") from None
    if process.returncode:
        raise OSError(errno.EIO, f"it ends with status {process.returncode}")
    return output


@lru_cache
def _tls(ca_file: str) -> ssl.SSLContext:
    """Shared, since the system's certificates take 20 ms and a megabyte to load."""
    try:
        return ssl.create_default_context(cafile=os.path.expanduser(ca_file) or None)
    except OSError as error:
        raise OSError(
            errno.EINVAL, f"the certificates in {ca_file} cannot be read: {error.strerror}"
        ) from None
