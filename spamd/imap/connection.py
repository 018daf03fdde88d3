"""One IMAP connection, and the only code that reaches into imapclient and imaplib.

Every failure is an OSError, as in `mailstore.store`. After a ConnectionError or a TimeoutError the connection
is closed. Folder names stay in their form on the wire.
"""

import contextlib
import errno
import imaplib
import re
import select
import socket
import ssl
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from imapclient import IMAPClient
from imapclient.exceptions import LoginError
from imapclient.response_parser import parse_response

from spamd.imap.protocol import Items, Listed, code_in, listed_in, quoted, ranges, shown, statuses_in, text
from spamd.settings.imap import Imap, imap_server

# imaplib's own limit refuses the answer to a search in a folder of 150,000 messages.
imaplib._MAXLINE = 32 << 20  # type: ignore[attr-defined]
imaplib.Commands.setdefault("NOTIFY", ("AUTH", "SELECTED"))

PIPELINED = 50
"""So many commands are sent before their answers are read."""
_ERRNOS = {
    **dict.fromkeys(("NONEXISTENT", "TRYCREATE", "EXPUNGEISSUED"), errno.ENOENT),
    "NOPERM": errno.EACCES,
    "OVERQUOTA": errno.EDQUOT,
    **dict.fromkeys(("UNAVAILABLE", "INUSE"), errno.ECONNABORTED),
}
"""By the response codes of RFC 5530."""


class RefusedLoginError(ConnectionRefusedError):
    def __init__(self, answer: str) -> None:
        super().__init__(errno.ECONNREFUSED, f"the login is refused: {answer}")
        self.code = code_in(answer)


class Connection:
    def __init__(self, entry: Imap, tls: ssl.SSLContext) -> None:
        """Connects, and secures the connection."""
        self._entry = entry
        self.closed = self._idling = False
        self.selected: str | None = None
        self.capabilities: frozenset[str] = frozenset()
        self._no: OSError | None = None
        """The latest refusal of a command. Any other error leaves the connection in an unknown state."""
        host, port, security = imap_server(entry.url)
        with self._failures():
            self._client: Any = IMAPClient(
                host, port, ssl=security == "tls", ssl_context=tls, timeout=entry.timeout_seconds
            )
            self._imap = self._client._imap
            self._imap.debug = 0  # Or else mail and logins are written to the debug log.
            self._client.folder_encode = False
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if security == "starttls":
                if self._imap.state != "NONAUTH" or "STARTTLS" not in self._imap.capabilities:
                    raise OSError(errno.EPROTO, "it offers no STARTTLS, so no password is sent; try imaps://")
                self._client.starttls(tls)

    @property
    def socket(self) -> socket.socket:
        sock: socket.socket = self._client.socket()
        return sock

    @property
    def is_sound(self) -> bool:
        """Between commands a server speaks only to say goodbye."""
        if self.closed:
            return False
        poller = select.poll()
        poller.register(self.socket, select.POLLIN)
        return not poller.poll(0)

    def log_in(self, login: str, secret: str) -> None:
        entry, client = self._entry, self._client
        with self._failures(secret):
            try:
                if entry.auth == "xoauth2":
                    # After a refusal the server sends its reason, and waits for an empty line.
                    answers = iter([f"user={login}\x01auth=Bearer {secret}\x01\x01"])
                    client.sasl_login("XOAUTH2", lambda _: next(answers, ""))
                elif entry.admin:
                    client.plain_login(entry.admin, secret, login)
                elif "AUTH=PLAIN" in self._imap.capabilities:
                    client.plain_login(login, secret)
                elif (login + secret).isascii():
                    client.login(quoted(login).decode(), secret)
                else:
                    raise LoginError("the server has no AUTH=PLAIN, and its LOGIN takes only ASCII")
            except LoginError as error:
                # imapclient calls it a refusal even if the connection broke.
                if isinstance(error.__context__, imaplib.IMAP4.abort):
                    raise error.__context__ from None
                raise RefusedLoginError(shown(str(error), secret)) from None
            self.capabilities = frozenset(name.decode("latin-1") for name in client.capabilities())
        if "QRESYNC" in self.capabilities:
            self.capabilities |= {"CONDSTORE"}
            if not self._attempt("ENABLE", "QRESYNC"):
                self.capabilities -= {"QRESYNC"}

    def close(self, wait: float = 0) -> None:
        """The server is given `wait` seconds to end the session, so that it no longer counts there."""
        self.closed = True
        with contextlib.suppress(OSError, AttributeError):
            self.socket.settimeout(wait)
            self.socket.sendall(b"DONE\r\n" * self._idling + b"z LOGOUT\r\n")
            for _ in range(10):
                if not self.socket.recv(4096):
                    break
        with contextlib.suppress(OSError, AttributeError):
            self._client.shutdown()

    def interrupt(self) -> None:
        """From another thread: make the call that is waiting fail."""
        with contextlib.suppress(OSError):
            socket.socket.shutdown(self.socket, socket.SHUT_RDWR)

    @cached_property
    def namespaces(self) -> tuple[list[str], list[str]]:
        """The prefixes of the user's own folders, and of other people's and shared ones (RFC 2342)."""
        if "NAMESPACE" not in self.capabilities:
            return [""], []
        with self._failures():
            kinds: Any = parse_response(self._command("NAMESPACE")["NAMESPACE"])
            own, others, shared = ([text(entry[0]) for entry in kind or ()] for kind in kinds)
            return own or [""], others + shared

    def folders(self, subscribed: bool = False) -> list[Listed]:
        verb = "LSUB" if subscribed else "LIST"
        extended = not subscribed and {"SPECIAL-USE", "LIST-EXTENDED"} <= self.capabilities
        answers = self._command(verb, '"" "*"' + " RETURN (SPECIAL-USE)" * extended)
        with self._failures():
            return listed_in(answers.get(verb, []))

    def statuses(self, folders: Sequence[str], items: str) -> dict[str, dict[str, int]]:
        """Of those folders that the server will tell of."""
        self.deselect()  # The status of the selected folder may be out of date (RFC 3501 6.3.10).
        with self._failures():
            self._imap.untagged_responses.clear()
            for at in range(0, len(folders), PIPELINED):
                batch = folders[at : at + PIPELINED]
                for tag in [self._imap._command("STATUS", quoted(name), f"({items})") for name in batch]:
                    with contextlib.suppress(FileNotFoundError, PermissionError):
                        self._complete("STATUS", tag, errno.EACCES)
            return statuses_in(self._imap.untagged_responses.pop("STATUS", []))

    def select(self, folder: str, writable: bool = False) -> dict[str, int]:
        """Open a folder anew. Returns EXISTS, UIDVALIDITY, UIDNEXT and HIGHESTMODSEQ, where given."""
        self.selected, self._imap.state, self._imap.is_readonly = None, "AUTH", True
        answers = self._command("SELECT" if writable else "EXAMINE", quoted(folder), refusal=errno.EACCES)
        self.selected, self._imap.state = folder, "SELECTED"
        lasting = b" ".join(answers.get("PERMANENTFLAGS", [b"\\deleted"])).lower()
        if writable and ("READ-ONLY" in answers or b"\\deleted" not in lasting):
            raise PermissionError(errno.EACCES, "the folder is read-only")
        with self._failures():
            names = ("EXISTS", "UIDVALIDITY", "UIDNEXT", "HIGHESTMODSEQ")
            return {name: int(answers[name][-1]) for name in names if name in answers}

    def deselect(self) -> None:
        """CLOSE is never used, since it can expunge."""
        if self.selected is None:
            return
        if "UNSELECT" in self.capabilities:
            self._command("UNSELECT")
        else:
            self._attempt("EXAMINE", "no-such-folder")  # This fails, and so deselects (RFC 3691 1).
        self.selected, self._imap.state = None, "AUTH"

    def refresh(self) -> None:
        """Have the server bring the selected folder up to date."""
        self._command("NOOP")

    def search(self, criteria: str) -> list[int]:
        lines = self._command("UID", "SEARCH", criteria).get("SEARCH", [])
        with self._failures():
            return sorted(int(uid) for line in lines for uid in line.partition(b"(")[0].split())

    def fetch(self, uids: str, items: str) -> tuple[dict[int, Items], list[range]]:
        """The items of each UID, and the UIDs that have vanished (RFC 7162 3.2.10)."""
        answers = self._command("UID", "FETCH", uids, items, harmless="EXPUNGEISSUED")
        fetched: dict[int, Items] = {}
        with self._failures():
            parsed: Any = parse_response(answers.get("FETCH", []))
            for pairs in parsed[1::2]:
                values = {name.upper(): value for name, value in zip(pairs[::2], pairs[1::2], strict=True)}
                if b"UID" in values:  # Without it, it is news of some other message.
                    fetched.setdefault(values[b"UID"], {}).update(values)
            return fetched, [it for line in answers.get("VANISHED", []) for it in ranges(line.split()[-1])]

    def move(self, uid: int, folder: str) -> tuple[int, int] | None:
        """The UIDVALIDITY and the UID in the other folder, if the server tells them (RFC 4315 3)."""
        told = self._command("UID", "MOVE", str(uid), quoted(folder)).get("COPYUID", [b""])[-1]
        return (int(new[1]), int(new[2])) if (new := re.fullmatch(rb"(\d+) \d+ (\d+)", told)) else None

    def copy(self, uid: int, folder: str) -> None:
        self._command("UID", "COPY", str(uid), quoted(folder))

    def delete(self, uid: int) -> None:
        """Without UIDPLUS it is only flagged: a plain EXPUNGE would take the user's deleted mail along."""
        self._command("UID", "STORE", str(uid), "+FLAGS.SILENT (\\Deleted)")
        if "UIDPLUS" in self.capabilities:
            self._command("UID", "EXPUNGE", str(uid))

    def create(self, folder: str) -> None:
        self._command("CREATE", quoted(folder))
        self._command("SUBSCRIBE", quoted(folder))

    def append(self, folder: str, raw: bytes) -> None:
        self._imap.literal = re.sub(rb"\r?\n", b"\r\n", raw)
        self._command("APPEND", quoted(folder))

    def notify(self) -> bool:
        """Have the server tell of changes in any of the user's folders (RFC 5465), if it will."""
        self.deselect()
        events = "(personal (MessageNew MessageExpunge FlagChange MailboxName))"
        return "NOTIFY" in self.capabilities and self._attempt("NOTIFY", "SET", events)

    def idle(self, folder: str) -> None:
        """Have the server tell of changes in one folder (RFC 2177). No other method may follow."""
        self.select(folder)
        with self._failures():
            tag = self._imap._command("IDLE")
            while self._imap._get_response() is not None:
                if self._imap.tagged_commands[tag]:
                    self._complete("IDLE", tag, errno.EIO)
                    raise OSError(errno.EIO, "IDLE ended at once")
            self._idling = True

    def _attempt(self, name: str, *arguments: str) -> bool:
        """Whether the server takes a command that we can do without."""
        with contextlib.suppress(FileNotFoundError, PermissionError):
            self._command(name, *arguments, refusal=errno.EACCES)
            return True
        return False

    def _command(
        self, name: str, *arguments: str | bytes, refusal: int = errno.EIO, harmless: str = ""
    ) -> dict[str, list[Any]]:
        """Returns the untagged answers. `refusal` is the errno for a NO that has no known code."""
        with self._failures():
            answers = self._imap.untagged_responses = {}
            self._complete(name, self._imap._command(name, *arguments), refusal, harmless)
            self._imap.untagged_responses = {}
            return answers

    def _complete(self, name: str, tag: bytes, refusal: int, harmless: str = "") -> None:
        result, [said] = self._imap._get_tagged_response(tag)
        answer = shown(text(said))
        if result != "OK" and not (harmless and code_in(answer) == harmless):
            self._no = OSError(_ERRNOS.get(code_in(answer), refusal), f"the server refuses {name}: {answer}")
            raise self._no

    @contextlib.contextmanager
    def _failures(self, secret: str = "") -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self.closed and isinstance(error, ConnectionError | TimeoutError):
                raise
            if error is self._no and not isinstance(error, ConnectionError):
                raise
            answers = getattr(getattr(self, "_imap", None), "untagged_responses", {})
            self.close()
            raise _outage(error, answers.get("BYE"), secret) from None


def _outage(error: Exception, bye: list[bytes] | None, secret: str) -> OSError:
    if isinstance(error, RefusedLoginError):
        return error
    if isinstance(error, TimeoutError):
        return TimeoutError(errno.ETIMEDOUT, "the server does not answer in time")
    if bye:
        return ConnectionAbortedError(
            errno.ECONNABORTED, f"the server ends the session: {shown(text(bye[-1]), secret)}"
        )
    if isinstance(error, ssl.SSLCertVerificationError):
        reason = f'its certificate is not trusted: {error.verify_message}; see "imap.ca_file"'
    elif isinstance(error, OSError):
        reason = error.strerror or str(error)
    elif isinstance(error, imaplib.IMAP4.abort) and "socket error" in str(error):
        reason = "the connection was lost"
    else:
        # The error's own text can quote mail.
        reason = f"the server's answer is not understood ({type(error).__name__})"
    return ConnectionAbortedError(errno.ECONNABORTED, shown(reason, secret))
