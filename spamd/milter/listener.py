"""The milter listener. It asks the MTA to wait for no reply until the end of a message."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from spamd.envelope import Envelope
from spamd.filter.scanner import Scanner
from spamd.mail.header import MAX_HEADER_BYTES
from spamd.milter.message import MilterMessage
from spamd.milter.packets import LEADING_SPACE, NO_REPLY_TO, Packets, negotiate, packet
from spamd.network.connection import ClientConnection, ProtocolError
from spamd.network.listener import Listener, client_address, in_bulk
from spamd.network.spool import NoRoomError, Spool

IDLE_FACTOR = 12
"""The MTA is silent for as long as its own client takes to upload, so it may idle this much longer."""

_PACKETS_A_TURN = 2000
"""After so many, other connections get their turn."""
_ADDRESS_BYTES = 1000
_CONTINUE = packet(b"c")
_MACROS = (b"j", b"v", b"_", b"i", b"tls_version", b"auth_authen")


class MilterListener(Listener):
    def __init__(self, scanner: Scanner) -> None:
        super().__init__(scanner, "milter")

    def connection(self) -> ClientConnection:
        return _Milter(self)


class _Milter(ClientConnection):
    def __init__(self, listener: Listener) -> None:
        super().__init__(listener, IDLE_FACTOR * listener.network.idle_seconds)
        self._packets = Packets()
        self._flags = 0
        self._client = ""
        self._helo = b""
        self._macros: dict[bytes, bytes] = {}
        self._mail: MilterMessage | None = None

    @property
    def in_transaction(self) -> bool:
        return self._mail is not None

    def receive(self, data: bytes, ended: bool) -> Coroutine[Any, Any, None] | None:
        self._packets.feed(data)
        for _ in range(_PACKETS_A_TURN):
            if not (taken := self._packets.take()):
                return None
            command, data, ends = taken
            if command == b"L":
                mail = self._open_mail()
                mail.add_field(data, ends)
                if mail.header_bytes > MAX_HEADER_BYTES and NO_REPLY_TO[command] & self._flags:
                    self._packets.skip_short_fields()
            elif command in (b"B", b"E"):
                self._open_mail().add_body(data)
                if ends and command == b"E":
                    return self._conclude(self._open_mail())
            else:
                self._note(command, data)
            if ends and (flag := NO_REPLY_TO.get(command)) and not flag & self._flags:
                self.say(_CONTINUE)
        return asyncio.sleep(0)

    def abandon(self) -> None:
        if self._mail:
            self._mail.spool.close()
        self._mail = None

    def _note(self, command: bytes, data: bytes) -> None:
        match command:
            case b"D":
                words = data[1:].split(b"\0")
                pairs = zip((name.strip(b"{}") for name in words[::2]), words[1::2], strict=False)
                self._macros.update(pair for pair in pairs if pair[0] in _MACROS)
            case b"C":
                # The host's name, then a letter for the family, two bytes for the port, and the address.
                self._client = client_address(_text(data.partition(b"\0")[2][3:].partition(b"\0")[0]))
            case b"R":
                recipients = self._open_mail().recipients
                if len(recipients) <= self.listener.network.max_recipients:
                    recipients.append(_address(data))
            case b"H":
                self._helo = data.partition(b"\0")[0]
            case b"M":
                self.abandon()
                self._open_mail().sender = _address(data)
            case b"A":
                self.abandon()
            case b"O":
                self._flags, reply = negotiate(data)
                self.say(reply)
            case b"K":
                self.abandon()
                self._client, self._helo, self._macros = "", b"", {}
            case b"Q":
                self.transport.close()
            case _ if command not in NO_REPLY_TO:
                raise ProtocolError(f"unknown command {command!r}")

    def _open_mail(self) -> MilterMessage:
        if not self._mail:
            space = b"" if self._flags & LEADING_SPACE else b" "
            self._mail = MilterMessage(Spool(self.listener.scanner.settings), space)
        return self._mail

    async def _conclude(self, mail: MilterMessage) -> None:
        try:
            # Mail that one of our own users has logged in to send is not judged.
            self.say(_CONTINUE if self._macros.get(b"auth_authen") else await self._judge(mail))
        except NoRoomError as error:
            self.say(packet(b"y", f"452 4.3.1 Try again later: {error}\0".encode()))
        finally:
            self.abandon()

    async def _judge(self, mail: MilterMessage) -> bytes:
        scanner = self.listener.scanner
        recipients, queue_id = tuple(mail.recipients), _text(self._macros.get(b"i", b""))
        envelope = Envelope("milter", self._client, _text(self._helo), mail.sender, recipients, "", queue_id)
        users = set(map(scanner.mailboxes.user_for, recipients))
        raw = await mail.read(self._helo, self._macros)
        [action] = await scanner.scan(raw, envelope, [users.pop() if len(users) == 1 else None])
        return b"".join(await in_bulk(len(raw), mail.answer, raw, action))


def _address(data: bytes) -> str:
    return _text(data.partition(b"\0")[0][:_ADDRESS_BYTES].strip(b"<>"))


def _text(data: bytes) -> str:
    return data.decode(errors="replace")
