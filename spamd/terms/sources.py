"""The stretches of a message that terms are cut from."""

from collections.abc import Iterable
from typing import NamedTuple

from spamd.mail.message import Message

_LEFT_OUT = (
    b"x-spam",
    b"x-3lm",
    b"status",
    b"x-status",
    b"return-path",
    b"delivered-to",
    b"lines",
    b"content-length",
)


class Sources(NamedTuple):
    header: bytes
    text: bytes
    markup: bytes
    extra: bytes


def read_sources(message: Message, extra: Iterable[str] = ()) -> Sources:
    header = b"\n".join(
        name + b":" + value[:300] for name, value in message.fields if not name.startswith(_LEFT_OUT)
    )
    text = " ".join([message.subject, *message.content.texts])[:20000].lower().encode(errors="replace")
    return Sources(
        b" ".join(header.split())[:3000],
        b" ".join(text.split()),
        b" ".join(message.content.markup[:1500].split()),
        " ".join(extra).encode(errors="replace"),
    )
