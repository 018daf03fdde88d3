"""A client for each interface. Each makes its request beforehand, so that only the exchange is timed."""

import http.client
from contextlib import closing
from typing import Any

from spamd.milter.packets import packet
from tests.servers import client as smtp
from tests.servers.listening import connect

Address = tuple[str, int]


class Smtp:
    hello = "EHLO"
    prepare = staticmethod(smtp.on_the_wire)

    def __init__(self, address: Address) -> None:
        self._client = smtp.Client(address, self.hello)

    def ask(self, request: bytes) -> None:
        assert self._client.begin(ahead="DATA\r\n") == ["250"]
        self._client.reply()
        self._client.write(request)
        assert self._client.reply().startswith("250")

    def close(self) -> None:
        self._client.close()


class Lmtp(Smtp):
    hello = "LHLO"


class Milter:
    """It negotiates as Postfix does, and so waits for no reply until the end of the message."""

    def __init__(self, address: Address) -> None:
        self._sock = connect(address)
        self._file = self._sock.makefile("rb")
        self._sock.sendall(packet(b"O", b"".join(n.to_bytes(4) for n in (6, 0x1FF, 0x1FFFFF))))
        self._reply()

    @staticmethod
    def prepare(raw: bytes) -> bytes:
        header, _, body = smtp.crlf(raw).partition(b"\r\n\r\n")
        fields = (
            header.replace(b"\r\n ", b"\n ").replace(b"\r\n\t", b"\n\t").replace(b"\0", b"").split(b"\r\n")
        )
        packets = [packet(b"M", b"<s@example.org>\0"), packet(b"R", b"<a@t.test>\0")]
        packets += [packet(b"L", field.replace(b":", b"\0", 1) + b"\0") for field in fields if b":" in field]
        packets += [packet(b"B", body[start : start + 65535]) for start in range(0, len(body), 65535)]
        return b"".join([*packets, packet(b"E")])

    def ask(self, request: bytes) -> None:
        self._sock.sendall(request)
        changes = b""
        while (reply := self._reply())[:1] in (b"i", b"m"):
            changes += reply
        assert b"X-Spam-Status" in changes

    def close(self) -> None:
        self._file.close()
        self._sock.close()

    def _reply(self) -> bytes:
        return self._file.read(int.from_bytes(self._file.read(4)))


class OneShot:
    """A connection for each message."""

    expected = b""

    def __init__(self, address: Address) -> None:
        self._address = address

    def ask(self, request: bytes) -> None:
        with connect(self._address) as sock, sock.makefile("rb") as answer:
            sock.sendall(request)
            assert self.expected in answer.read()

    def close(self) -> None:
        pass


class SmtpAnew(OneShot):
    """As Postfix uses a filter before its queue."""

    prepare = staticmethod(Smtp.prepare)

    def ask(self, request: bytes) -> None:
        with closing(Smtp(self._address)) as client:
            client.ask(request)


class Spamc(OneShot):
    expected = b"Spam: "

    @staticmethod
    def prepare(raw: bytes) -> bytes:
        return b"CHECK SPAMC/1.5\r\nUser: nobody\r\nContent-length: %d\r\n\r\n%s" % (len(raw), raw)


class RspamdScan(OneShot):
    """Rspamd's scanner closes the connection after each answer."""

    expected = b'"symbols"'

    @staticmethod
    def prepare(raw: bytes) -> bytes:
        return b"POST /checkv2 HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s" % (len(raw), raw)


class Http:
    prepare = staticmethod(bytes)

    def __init__(self, address: Address, token: str) -> None:
        self._connection = http.client.HTTPConnection(*address)
        self._headers: dict[str, Any] = {"Authorization": f"Bearer {token}"}

    def ask(self, request: bytes) -> None:
        self._connection.request("POST", "/api/judge", request, self._headers)
        assert b'"verdict"' in self._connection.getresponse().read()

    def close(self) -> None:
        self._connection.close()
