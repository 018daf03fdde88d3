"""A message that comes as the body of a request, within the memory budget of all mail in flight."""

import asyncio
import gzip
import zlib
from collections.abc import AsyncIterator, Iterator
from compression import zstd
from contextlib import asynccontextmanager
from functools import partial
from typing import IO

from aiohttp import web

from spamd.errors import SpamdError
from spamd.mail.cutting import PIECE_BYTES
from spamd.network.spool import NoRoomError, Spool
from spamd.settings.root import Settings

_WINDOW: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 23}
"""8 MiB is the most that a zstd stream in HTTP may ask for (RFC 9659)."""


@asynccontextmanager
async def posted_message(request: web.Request, settings: Settings, cut: bool = False) -> AsyncIterator[bytes]:
    """A message past the size limit is refused, or with `cut` is read up to that limit."""
    packing = (request.headers.get("Compression") or request.headers.get("Content-Encoding", "")).lower()
    with Spool(settings) as spool:
        while not request.content.at_eof() and (cut or spool.whole):
            async with asyncio.timeout(settings.network.idle_seconds):
                spool.write(await request.content.readany())
        if packing not in ("", "identity") and spool.whole:
            await spool.unpack(partial(_unpacked, packing))
        if not (cut or spool.whole):
            raise web.HTTPRequestEntityTooLarge(settings.network.max_message_bytes, spool.size)
        if not spool.size:
            raise SpamdError("send the message as the body of the request")
        try:
            raw = await spool.read()
        except NoRoomError as error:
            raise web.HTTPServiceUnavailable(text=f"try again later: {error}") from error
        yield raw


def _unpacked(packing: str, packed: IO[bytes]) -> Iterator[bytes]:
    if packing not in ("zstd", "gzip"):
        raise web.HTTPUnsupportedMediaType(text="compress the message with zstd or gzip, or not at all")
    try:
        with zstd.open(packed, options=_WINDOW) if packing == "zstd" else gzip.open(packed) as stream:
            yield from iter(partial(stream.read, PIECE_BYTES), b"")
    except (zstd.ZstdError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise SpamdError(f"the message is not compressed with {packing}") from error
