"""From terms back to the text that they were cut from."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from spamd.mail.charsets import decode_header
from spamd.mail.message import Message
from spamd.terms import pieces
from spamd.terms.channels import GRAM_CHARACTERS, Terms, cut, hashed
from spamd.terms.sources import read_sources
from spamd.terms.text import both_ends

Origin = tuple[str, str]
"""A kind (header, word, link, attachment or plugin) and a text."""

_PIECE = re.compile(r"\s*(?:[\u2e80-\uffff]{1,4}|[^\s\u2e80-\uffff]+)\s*")
_EDGE_PUNCTUATION = re.compile(r"^\W+|\W+$")


def attribute(
    message: Message, extra: Sequence[str], terms: Terms, points: NDArray[np.float64]
) -> dict[Origin, float]:
    """Share out each term's points among the words, links and fields that it occurs in."""
    sources = read_sources(message)
    sender: Origin = ("header", "from: " + message.header("from"))
    subject_length = len(pieces.narrow(sources.subject))
    origins = [
        _of_bytes(sources.header, b"\n", "header"),
        _of_characters(both_ends(sources.text, GRAM_CHARACTERS)),
        [_word(word.decode(errors="replace")) for word in pieces.words(sources.text)],
        _of_characters(sources.heading)[:subject_length] + [sender] * 4 * len(sources.heading),
        _of_bytes(sources.links, b" ", "link"),
        [("plugin", term) for term in extra],
    ]
    by_channel = cut(sources, extra)
    which = terms.searchsorted(hashed(by_channel))
    shares = points[which] / np.bincount(which)[which]
    in_order = (
        origin for slots, named in zip(by_channel, origins, strict=False) for origin in named[: len(slots)]
    )
    total: dict[Origin, float] = {}
    for origin, share in zip(in_order, shares.tolist(), strict=True):
        total[origin] = total.get(origin, 0.0) + share
    return total


def _of_bytes(data: bytes, separator: bytes, kind: str) -> list[Origin]:
    """The origin of each gram: the piece that holds its second byte."""
    origins: list[Origin] = []
    for piece in data.split(separator):
        text = decode_header(piece.replace(b":", b": ", kind == "header"))
        origins += [("attachment" if kind == "link" and text.endswith(")") else kind, text)] * (
            len(piece) + 1
        )
    return origins[1:]


def _of_characters(text: str) -> list[Origin]:
    def each() -> Iterator[Origin]:
        for piece in _PIECE.findall(text):
            yield from [_word(piece)] * len(pieces.narrow(piece))

    return list(each())[1:]


def _word(text: str) -> Origin:
    return "word", _EDGE_PUNCTUATION.sub("", text) or text.strip()
