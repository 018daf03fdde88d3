"""Work on a whole message, done so that a large one holds up no other connection."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

PIECE_BYTES = 128 * 1024
"""As much as is worked on in one turn of the event loop."""

T = TypeVar("T")


async def in_bulk(size: int, work: Callable[..., T], *arguments: object) -> T:
    """`work(*arguments)`, in a thread if it is about more than a few pieces' worth of bytes."""
    if size <= 8 * PIECE_BYTES:
        return work(*arguments)
    return await asyncio.to_thread(work, *arguments)
