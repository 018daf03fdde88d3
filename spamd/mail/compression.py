"""Messages as Dovecot's zlib plugin stores them: compressed, with nothing in the name to say so."""

import zlib
from compression import zstd
from contextlib import suppress

MAX_DECOMPRESSED_BYTES = 64 * 1024 * 1024
"""A compressed message is read up to here."""


def decompress(data: bytes, limit: int = MAX_DECOMPRESSED_BYTES) -> bytes:
    """The first `limit` bytes of the message in a gzip or zstd file. Anything else is returned as it is."""
    with suppress(zlib.error, zstd.ZstdError):
        if data.startswith(b"\x1f\x8b"):
            return zlib.decompressobj(wbits=31).decompress(data, limit)
        if data.startswith(b"\x28\xb5\x2f\xfd"):
            return zstd.ZstdDecompressor().decompress(data, limit)
    return data
