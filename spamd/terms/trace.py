"""From terms back to the text that they were cut from."""

import re

import numpy as np
from numpy.typing import NDArray

from spamd.mail.charsets import decode_header
from spamd.terms import pieces
from spamd.terms.channels import GRAM_CHARACTERS, cut, hashed
from spamd.terms.document import Document
from spamd.terms.text import both_ends

Origin = tuple[str, str]
"""A kind (header, word, link, attachment, signal or plugin) and a text."""
Runs = list[tuple[Origin, int]]
"""Origins in the order of the text, each with its length."""

_PIECE = re.compile(r"\s*(?:[\u2e80-\uffff]{1,4}|[^\s\u2e80-\uffff]+)\s*")
_EDGE_PUNCTUATION = re.compile(r"^\W+|\W+$")


def attribute(document: Document, points: NDArray[np.float64]) -> dict[Origin, float]:
    """Share out each term's points among the words, links and fields that it occurs in."""
    message, extra, terms = document.message, document.extra, document.terms
    sources = document.sources
    sender: Origin = ("header", "from: " + message.author)
    numbers: dict[Origin, int] = {}

    def numbered(runs: Runs) -> NDArray[np.intp]:
        own = np.array([numbers.setdefault(origin, len(numbers)) for origin, _ in runs], np.intp)
        return own.repeat([length for _, length in runs])

    by_channel = cut(sources, extra)
    header, text, _, heading, links, _, opening, *_ = by_channel
    owners = np.concatenate(
        [
            _of_grams(header, numbered(_of_bytes(sources.header, b"\n", "header"))),
            _of_grams(text, numbered(_of_characters(both_ends(sources.text, GRAM_CHARACTERS)))),
            numbered([(_word(word.decode(errors="replace")), 1) for word in pieces.words(sources.text)]),
            _of_grams(heading, numbered([*_of_characters(sources.subject + " "), (sender, len(heading))])),
            _of_grams(links, numbered(_of_bytes(sources.links, b" ", "link"))),
            numbered([(("plugin", term), 1) for term in extra]),
            _of_grams(opening, numbered(_of_characters(sources.opening))),
            numbered([(("signal", term), 1) for term in (*sources.names, *sources.signals)]),
        ]
    )
    which = terms.searchsorted(hashed(by_channel))
    totals = np.bincount(owners, points[which] / np.bincount(which)[which]).tolist()
    origins = list(numbers)
    return {origins[n]: totals[n] for n in np.bincount(owners).nonzero()[0].tolist()}


def _of_grams(grams: pieces.Keys, by_byte: NDArray[np.intp]) -> NDArray[np.intp]:
    """Each gram belongs where its second byte does."""
    by_position = by_byte[1 : 1 + len(grams) // 4]
    return np.concatenate([by_position[first::4] for first in range(4)])


def _of_bytes(data: bytes, separator: bytes, kind: str) -> Runs:
    runs = []
    for piece in data.split(separator):
        text = decode_header(piece.replace(b":", b": ", kind == "header"))
        runs.append((("attachment" if kind == "link" and text.endswith(")") else kind, text), len(piece) + 1))
    return runs


def _of_characters(text: str) -> Runs:
    return [(_word(piece), len(pieces.narrow(piece))) for piece in _PIECE.findall(text)]


def _word(text: str) -> Origin:
    text = text.strip()
    return "word", text if text.isalnum() else _EDGE_PUNCTUATION.sub("", text) or text
