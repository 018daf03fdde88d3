"""The milter protocol's framing and flags, as in libmilter's mfdef.h. No I/O."""

import re
import struct

from spamd.network.connection import ProtocolError

MAX_PACKET_BYTES = 8 * 1024 * 1024
"""A packet holds one header field, or 64 KB of the body."""

_PIECE_BYTES = 64 * 1024
_VERSION = 6
_ADD_AND_CHANGE_HEADERS = 0x01 | 0x10
_OMIT_EOH_UNKNOWN_DATA = 0x40 | 0x100 | 0x200
LEADING_SPACE = 0x100000
NO_REPLY_TO = {
    b"C": 0x1000,
    b"H": 0x2000,
    b"M": 0x4000,
    b"R": 0x8000,
    b"T": 0x10000,
    b"U": 0x20000,
    b"L": 0x80,
    b"N": 0x40000,
    b"B": 0x80000,
}
"""The commands that want a reply, and the flag by which it can be agreed that they get none."""

_LENGTH = struct.Struct("!I")
_OPTIONS = struct.Struct("!III")
_SHORT_FIELDS = re.compile(
    rb"(?>\0\0\0(?:%s))*+" % b"|".join(rb"\x%02xL.{%d}" % (n, n - 1) for n in range(1, 256)), re.DOTALL
)
"""A run of header packets of under 256 bytes."""


class Packets:
    def __init__(self) -> None:
        self._unread = b""
        self._at = 0
        """How much of it has been taken."""
        self._command = b""
        self._left = 0
        """What is still to come of a packet that is taken in pieces."""

    def feed(self, data: bytes) -> None:
        self._unread, self._at = self._unread[self._at :] + data, 0

    def skip_short_fields(self) -> None:
        """Drop them in one step, since a header can have millions."""
        if not self._left and (run := _SHORT_FIELDS.match(self._unread, self._at)):
            self._at = run.end()

    def take(self) -> tuple[bytes, bytes, bool] | None:
        """The next command, its data, and whether that ends it. Only content comes in several pieces."""
        unread, at, left = self._unread, self._at, self._left
        there = len(unread) - at
        if not left:
            if there < 4:
                return None
            (length,), command = _LENGTH.unpack_from(unread, at), unread[at + 4 : at + 5]
            if not 0 < length <= MAX_PACKET_BYTES or (length > _PIECE_BYTES and command not in b"LBE"):
                raise ProtocolError(f"a packet of {length} bytes; is the client an MTA that speaks milter?")
            if there < 4 + length and there < 4 + _PIECE_BYTES:
                return None
            self._command, at, left = command, at + 5, length - 1
        elif not there:
            return None
        data = unread[at : at + left]
        self._at, self._left = at + len(data), left - len(data)
        return self._command, data, not self._left


def packet(code: bytes, data: bytes = b"") -> bytes:
    return _LENGTH.pack(len(data) + 1) + code + data


def header_packet(code: bytes, index: int, name: bytes, value: bytes) -> bytes:
    """With code i, insert a field at `index`; with m, change the `index`th of its name, or delete it."""
    return packet(code, b"%s%s\0%s\0" % (_LENGTH.pack(index), name, value))


def negotiate(offer: bytes) -> tuple[int, bytes]:
    """The protocol flags that we choose from the MTA's offer, and the packet that says so."""
    if len(offer) < _OPTIONS.size:
        raise ProtocolError("the options are cut short")
    version, actions, offered = _OPTIONS.unpack_from(offer)
    if version < 2 or ~actions & _ADD_AND_CHANGE_HEADERS:
        raise ProtocolError("the MTA does not let a milter change header fields")
    flags = offered & (_OMIT_EOH_UNKNOWN_DATA | LEADING_SPACE | sum(NO_REPLY_TO.values()))
    return flags, packet(b"O", _OPTIONS.pack(min(version, _VERSION), _ADD_AND_CHANGE_HEADERS, flags))
