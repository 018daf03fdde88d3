"""Which bytes of a large message are worth fetching: all but the insides of its attachments.

BODYSTRUCTURE (RFC 3501 7.4.2) gives the size of each part, but not its place. A part begins no sooner than
the sizes before it add up to, and no later than that plus all header fields and boundaries. What lies inside
it either way can be left out, and the rest is still the same MIME message.
"""

import re
from collections.abc import Iterator
from typing import Any

from spamd.mail.content import MAX_TEXT_BYTES
from spamd.mail.digests import IDENTITY_BYTES
from spamd.mail.header import MAX_HEADER_BYTES
from spamd.mail.mime import MAX_BODY_BYTES

_KEPT_BYTES = 4096
"""Of a part that is not read."""
_LEAST_GAP, _MOST_GAPS = 64 * 1024, 100
_MAY_BE_READ = re.compile(r"text|message|octet|pkcs7|\+xml|html?|svg|ics|txt|eml|p7m|=\?|%", re.IGNORECASE)
"""In a part's type or its name, which may be encoded. Clients open an attachment by its name."""


def spans(size: int, structure: Any, limit: int) -> list[range]:
    """Of a message of this size. Without a usable `structure`, it is the one span that is read at all."""
    end = min(size, limit, MAX_HEADER_BYTES + MAX_BODY_BYTES)
    try:
        parts = [(int(part[6]), bool(_MAY_BE_READ.search(str(part)))) for part in _parts(structure)]
    except TypeError, ValueError, IndexError, RecursionError:
        parts = []
    slack = size - sum(length for length, _ in parts)
    found: list[range] = []
    start = earliest = 0
    for length, read in parts if slack >= 0 else ():
        # The start of the body is always kept, since the message's identity rests on it.
        kept = max(earliest + (MAX_TEXT_BYTES if read else _KEPT_BYTES), IDENTITY_BYTES // 4)
        earliest += length
        if earliest - (kept + slack) >= _LEAST_GAP and len(found) < _MOST_GAPS:
            found.append(range(start, kept + slack))
            start = earliest - _KEPT_BYTES
    return [range(it.start, min(it.stop, end)) for it in (*found, range(start, end)) if it.start < end]


def joined(pieces: list[bytes]) -> bytes:
    """The pieces of those spans, with whole lines at each gap."""
    whole = pieces[0]
    for piece in pieces[1:]:
        whole = whole[: whole.rfind(b"\n") + 1] + piece.partition(b"\n")[2]
    return whole


def _parts(body: Any) -> Iterator[Any]:
    """Those that hold no others, in order."""
    if isinstance(body[0], tuple):
        for part in body:
            if not isinstance(part, tuple):
                return
            yield from _parts(part)
    elif len(body) > 8 and isinstance(body[7], tuple) and str(body[0]).lower() == "b'message'":
        yield from _parts(body[8])
    else:
        yield body
