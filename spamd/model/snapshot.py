"""The stored form of a classifier: a head, and then the model's arrays. Every earlier form is read too."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from spamd.model.trust import Trust
from spamd.terms.channels import DIMENSIONS

VERSION = 2
FIRST_SLOTS = 1 << 20
"""How many slots version 1 had."""


class NewerSnapshotError(ValueError):
    """A later version of spamd wrote it."""


class Head(msgspec.Struct):
    """Version 1 is the first five fields, as a list. A field that is added later needs a default."""

    overrides: dict[str, tuple[bytes, bytes, bytes]]
    trust: dict[str, Trust]
    readers: bytes
    taught: bytes
    notes: bytes
    origins: bytes | None = None
    ham: bytes = b""
    junked: bytes = b""
    presumes: bool = False
    recipient_share: float = 1.0
    trained_spam: int = 0
    version: int = 1
    slots: int = FIRST_SLOTS
    """How many slots the arrays cover. Those that were added since start at zero."""


def write(head: Head, arrays: Iterable[NDArray[Any]]) -> Iterator[bytes | memoryview]:
    yield msgspec.msgpack.encode(msgspec.structs.replace(head, version=VERSION, slots=DIMENSIONS))
    yield from map(_bytes_of, arrays)


def read(pieces: Iterator[Iterable[bytes]], arrays: Iterable[NDArray[Any]]) -> Head:
    """Fill the arrays from the pieces, each in any number of parts. Raises ValueError if they do not fit."""
    fields = msgspec.msgpack.decode(b"".join(next(pieces, ())), type=list[Any] | dict[str, Any])
    if isinstance(fields, list):
        fields = dict(zip(Head.__struct_fields__, fields, strict=False))
    if fields.get("version", 1) > VERSION:
        raise NewerSnapshotError("a later version of spamd wrote it")
    head = msgspec.convert(fields, Head)
    for array, piece in zip(arrays, pieces, strict=True):
        room = _bytes_of(array[: head.slots])
        for part in piece:
            room[: len(part)] = part
            room = room[len(part) :]
        if room:
            raise ValueError("a piece is too short")
    return head


def _bytes_of(array: NDArray[Any]) -> memoryview:
    return array.reshape(-1).view(np.uint8).data
