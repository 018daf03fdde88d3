"""A connection on which the server tells of changes, by NOTIFY or IDLE.

What it tells is only a reason to look, so it is not parsed. Once set up, no call here waits.
"""

import re
import ssl
import time

from spamd.imap.connection import Connection

RENEW_SECONDS = 240.0
"""A server may end an IDLE after 29 minutes (RFC 2177), and routers forget a silent connection sooner."""
_TAG = b"push"
_NO_NEWS = re.compile(rb"\+|\* OK (?!\[NOTIFICATIONOVERFLOW)|%s OK " % _TAG, re.IGNORECASE)
_END = re.compile(rb"\* BYE|\* OK \[NOTIFICATIONOVERFLOW|%s (NO|BAD)" % _TAG, re.IGNORECASE)


class Push:
    def __init__(self, connection: Connection, user: str, folder: str | None) -> None:
        """The connection is idling in `folder`, or with None has NOTIFY set for all folders."""
        self.connection, self.user, self.folder = connection, user, folder
        self._renewed = time.monotonic()
        self._waiting = False
        self._rest = b""
        connection.socket.setblocking(False)

    def read(self) -> bool:
        """Whether there is news. OSError if the connection is of no more use."""
        try:
            received = self.connection.socket.recv(65536)
        except BlockingIOError, ssl.SSLWantReadError:
            return False
        *lines, rest = (self._rest + received).split(b"\n")
        self._rest, news = rest[:200], False
        if not received or any(map(_END.match, lines)):
            raise ConnectionResetError
        for line in lines:
            if self._waiting and re.match(rb"\w+ OK ", line):
                if self.folder is not None:
                    self.connection.socket.send(_TAG + b" IDLE\r\n")
                self._waiting = False
            elif not _NO_NEWS.match(line):
                news = True
        return news

    def keep_alive(self, timeout: float) -> None:
        """OSError if the server has not answered the last renewal within `timeout`."""
        silence = time.monotonic() - self._renewed
        if self._waiting and silence > timeout:
            raise TimeoutError
        if not self._waiting and silence > RENEW_SECONDS:
            self.connection.socket.send(_TAG + b" NOOP\r\n" if self.folder is None else b"DONE\r\n")
            self._renewed, self._waiting = time.monotonic(), True
