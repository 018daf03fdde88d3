"""A sketch: a fixed sample of a message's terms, small enough to keep for all recent mail.

Slots are hashes, so a 16th of each channel's range is a fair sample, and two sketches are about as alike as
their messages. Each 16th is so placed that a slot's last two bytes tell its channel.
"""

import numpy as np

from spamd.terms.channels import CHANNELS, Terms

_SHARE = 16
_BOUNDS = np.array(
    [it.start + slot // _SHARE for it in CHANNELS for slot in (it.start, it.start + (1 << it.bits))]
)


def sketch(terms: Terms) -> bytes:
    """Two bytes for each sampled slot."""
    ends = terms.astype("<u2").tobytes()
    bounds = iter(terms.searchsorted(_BOUNDS).tolist())
    return b"".join([ends[2 * start : 2 * next(bounds)] for start in bounds])


def sampled_terms(sketch: bytes) -> Terms:
    """A slot in its own channel for each that was sampled."""
    return np.frombuffer(sketch, "<u2").astype(np.intp) * _SHARE
