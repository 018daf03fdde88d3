"""Work on a whole message, done so that a large one holds up no other connection."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from spamd.mail.cutting import PIECE_BYTES

T = TypeVar("T")


async def in_bulk(size: int, work: Callable[..., T], *arguments: object) -> T:
    """`work(*arguments)`, in a thread if it is about more than a few pieces' worth of bytes."""
    if size <= 8 * PIECE_BYTES:
        return work(*arguments)
    return await asyncio.to_thread(work, *arguments)
