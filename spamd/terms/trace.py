"""From terms back to the text that they were cut from."""

import re
from collections.abc import Sequence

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
Runs = list[tuple[Origin, int]]
"""Origins in the order of the text, each with its length."""

_PIECE = re.compile(r"\s*(?:[\u2e80-\uffff]{1,4}|[^\s\u2e80-\uffff]+)\s*")
_EDGE_PUNCTUATION = re.compile(r"^\W+|\W+$")


def attribute(
    message: Message, extra: Sequence[str], terms: Terms, points: NDArray[np.float64]
) -> dict[Origin, float]:
    """Share out each term's points among the words, links and fields that it occurs in."""
    sources = read_sources(message)
    sender: Origin = ("header", "from: " + message.header("from"))
    runs_by_channel = [
        _of_grams(_of_bytes(sources.header, b"\n", "header")),
        _of_grams(_of_characters(both_ends(sources.text, GRAM_CHARACTERS))),
        [(_word(word.decode(errors="replace")), 1) for word in pieces.words(sources.text)],
        _of_grams([*_of_characters(sources.subject + " "), (sender, 4 * len(sources.heading))]),
        _of_grams(_of_bytes(sources.links, b" ", "link")),
        [(("plugin", term), 1) for term in extra],
    ]
    by_channel = cut(sources, extra)
    numbers: dict[Origin, int] = {}
    owners = []
    for keys, runs in zip(by_channel, runs_by_channel, strict=False):
        named = np.array([numbers.setdefault(origin, len(numbers)) for origin, _ in runs], np.intp)
        owners.append(named.repeat([length for _, length in runs])[: len(keys)])
    which, owner = terms.searchsorted(hashed(by_channel)), np.concatenate(owners)
    totals = np.bincount(owner, points[which] / np.bincount(which)[which]).tolist()
    origins = list(numbers)
    return {origins[n]: totals[n] for n in np.unique(owner).tolist()}


def _of_grams(runs: Runs) -> Runs:
    """From runs of bytes to runs of grams: a gram belongs to the piece that holds its second byte."""
    return [(origin, length - 1) for origin, length in runs[:1]] + runs[1:]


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
