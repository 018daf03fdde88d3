"""A next hop that keeps what it is sent, and can be told to refuse, stall, hang up or go down."""

import socket
import threading
from contextlib import suppress
from typing import NamedTuple

from tests.servers.listening import bound

EVERYTHING = ("PIPELINING", "8BITMIME", "SMTPUTF8", "SIZE", "DSN", "XFORWARD NAME ADDR HELO")
HANG_UP, STALL = "hang up", "stall"


class Mail(NamedTuple):
    commands: list[str]
    recipients: list[str]
    message: bytes
    secure: bool


class Sink:
    def __init__(self, lmtp=False, extensions=EVERYTHING, address=("127.0.0.1", 0), tls=None):
        self.lmtp, self.extensions, self.tls = lmtp, extensions, tls
        self.mail = []
        self.script = {}
        """From the start of an event to what is done instead of agreeing: a reply, HANG_UP, STALL, or
        a function to call first. An event is a command, "greeting", or "." and, over LMTP, the recipient."""
        self.connections = 0
        self.open = set()
        self.address = address
        self.come_up()
        where = "{}:{}".format(*self.address) if isinstance(self.address, tuple) else self.address
        self.url = f"{'lmtp' if lmtp else 'smtp'}://{where}"

    def come_up(self):
        self._server = bound(self.address)
        self.address = self._server.getsockname()
        self._accepting = threading.Thread(target=self._accept, args=[self._server], daemon=True)
        self._accepting.start()

    def go_down(self):
        with suppress(OSError):
            self._server.shutdown(socket.SHUT_RDWR)
        self._accepting.join()
        self._server.close()
        for sock in list(self.open):
            with suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.go_down()

    def _accept(self, server):
        with suppress(OSError):
            while True:
                sock, _ = server.accept()
                if sock.family != socket.AF_UNIX:
                    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self.connections += 1
                self.open.add(sock)
                threading.Thread(target=self._serve, args=[sock], daemon=True).start()

    def _serve(self, sock):
        with suppress(OSError), sock:
            self._answer(sock, "greeting", "220 sink.test")
            self._converse(sock)
        self.open.discard(sock)

    def _converse(self, sock, secure=False):
        commands, recipients = [], []
        with sock.makefile("rb") as lines:
            for line in lines:
                command = line.decode(errors="surrogateescape").removesuffix("\r\n")
                verb = command[:4]
                if verb in ("EHLO", "LHLO"):
                    offers = ["sink.test", *self.extensions, *(["STARTTLS"] if self.tls else [])]
                    agreed = "".join(f"250-{offer}\r\n" for offer in offers) + "250 HELP"
                    self._answer(sock, command, agreed if (verb == "LHLO") == self.lmtp else "500 What?")
                elif verb == "STAR" and self._answer(sock, command, "220 Go on"):
                    with self.tls.wrap_socket(sock.dup(), server_side=True) as secured:
                        return self._converse(secured, secure=True)
                elif verb == "DATA" and self._answer(sock, command, "354 Go on"):
                    self._take(sock, Mail(commands, recipients, _read_message(lines), secure))
                    commands, recipients = [], []
                elif verb in ("XFOR", "MAIL", "RCPT") and self._answer(sock, command, "250 Ok"):
                    commands.append(command)
                    recipients += [command[9:].rpartition(">")[0]] if verb == "RCPT" else []
        return None

    def _take(self, sock, mail):
        for group in [[each] for each in mail.recipients] if self.lmtp else [mail.recipients]:
            self._answer(sock, f".{group[0]}", "250 Taken", mail._replace(recipients=group))

    def _answer(self, sock, event, agreed, mail=None):
        reply = next((reply for start, reply in self.script.items() if event.startswith(start)), agreed)
        if callable(reply):
            reply = reply() or agreed
        while reply == STALL and sock.recv(65536):
            pass
        if reply in (HANG_UP, STALL):
            raise ConnectionAbortedError
        if mail and reply.startswith("250"):
            self.mail.append(mail)
        sock.sendall(reply.encode() + b"\r\n")
        return reply[0] in "23"


def _read_message(lines):
    """As Postfix and Dovecot do, this takes a bare LF for a line end."""
    message = []
    for line in lines:
        if line in (b".\r\n", b".\n"):
            return b"".join(message)
        message.append(line.removeprefix(b"."))
    raise ConnectionAbortedError
