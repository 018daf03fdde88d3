"""A sketch: a fixed sample of a message's terms, small enough to keep for all recent mail.

Slots are hashes, so every 16th is a fair sample, and two sketches are about as alike as their messages.
"""

import numpy as np

from spamd.terms.channels import Terms

_STORED = np.dtype("<u2")
_FORM = b"\2"
"""Ends a sketch. The first form had no such byte, so its length is even."""


def sketch(terms: Terms) -> bytes:
    """Two bytes for each sampled slot below 2^20."""
    sample: Terms = terms.compress(terms & 0x7FF0000F == 0) >> 4
    return sample.astype(_STORED).tobytes() + _FORM


def sampled_terms(sketch: bytes) -> Terms:
    terms: Terms = np.frombuffer(sketch, _STORED, len(sketch) // 2).astype(np.intp) << 4
    return terms
