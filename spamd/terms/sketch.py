"""A sketch: a fixed sample of a message's terms, small enough to keep for all recent mail.

Slots are hashes, so every 16th is a fair sample, and two sketches are about as alike as their messages.
"""

import numpy as np

from spamd.terms.channels import Terms

_STRIDE_BITS = np.array(4)
_LOW_BITS = np.array(0b1111)
"""These are arrays, since converting a Python number takes numpy longer than the work itself."""
_STORED = np.dtype("<u2")


def sketch(terms: Terms) -> bytes:
    """Two bytes for each sampled slot."""
    sample: Terms = terms.compress(np.logical_not(terms & _LOW_BITS))
    sample >>= _STRIDE_BITS
    return sample.astype(_STORED).tobytes()


def sampled_terms(sketch: bytes) -> Terms:
    terms: Terms = np.frombuffer(sketch, _STORED).astype(np.intp) << _STRIDE_BITS
    return terms
