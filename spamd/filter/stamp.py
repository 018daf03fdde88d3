"""The stamp in our status header: proof, from the message alone, of what this site's filter said and when.

It is a keyed hash of the body, the verdict and the time. Other fields are left out, since Postfix may add
them and a subject tag changes one.
"""

import hmac
import re
from collections.abc import Iterator
from hashlib import blake2b
from typing import NamedTuple

from spamd.mail.identity import note_tag
from spamd.mail.message import Message
from spamd.maildir.delivery import is_marked

_STAMP = re.compile(rb"stamp=([sh])\.([0-9a-f]{1,14})\.[0-9a-f]{16}")


class Stamp(NamedTuple):
    spam: bool
    time: float
    delivered: bool
    """We delivered it ourselves, so we know the folder in which it began."""
    id: str


def make_stamp(key: bytes, message: Message, spam: bool, when: float, subject_tag: str = "") -> str:
    """`subject_tag` is what will be put in front of the subject, unless it is there."""
    return note_tag(message, subject_tag) + _signed(key, message, spam, int(when * 1e6))


def verdict_id(stamp: str) -> str:
    return stamp.rpartition(".")[2]


def read_stamp(key: bytes, message: Message) -> Stamp | None:
    """The stamp that was made with `key` for this message, if it has one."""
    for text, stamp in _claims(message):
        if hmac.compare_digest(text, _signed(key, message, stamp.spam, int(text.split(".")[1], 16))):
            return stamp
    return None


def claimed_stamp(message: Message) -> Stamp | None:
    """Whatever its header claims."""
    return next((stamp for _, stamp in _claims(message)), None)


def _claims(message: Message) -> Iterator[tuple[str, Stamp]]:
    for name, value in message.fields:
        if name in (b"x-spam-status", b"x-3lm-status") and (found := _STAMP.search(value)):
            text = found[0].decode()
            yield text, Stamp(found[1] == b"s", int(found[2], 16) / 1e6, is_marked(message), verdict_id(text))


def _signed(key: bytes, message: Message, spam: bool, microseconds: int) -> str:
    claim = f"{'s' if spam else 'h'}.{microseconds:x}"
    return (
        f"stamp={claim}.{blake2b(claim.encode() + message.body_digest, key=key, digest_size=8).hexdigest()}"
    )
