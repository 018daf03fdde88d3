"""A sketch: a fixed sample of a message's terms, small enough to keep for all recent mail.

Slots are hashes, so every 16th is a fair sample, and two sketches are about as alike as their messages.
"""

import numpy as np

from spamd.terms.channels import Terms

_STRIDE = 16


def sketch(terms: Terms) -> bytes:
    """Two bytes for each sampled slot."""
    sample: Terms = terms.compress(terms & (_STRIDE - 1) == 0)
    return (sample // _STRIDE).astype("<u2").tobytes()


def sampled_terms(sketch: bytes) -> Terms:
    return np.frombuffer(sketch, "<u2").astype(np.intp) * _STRIDE
