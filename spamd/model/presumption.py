"""What the signals are presumed to say, before the site's own mail has shown better.

The presumption is added to the model's margin, and weakens as the model learns. The model learns as if it
were not there.
"""

import numpy as np
from numpy.typing import NDArray

from spamd.learning import tuning
from spamd.terms import channels

_SIGNALS = channels.CHANNELS["signals"]
_WEIGHTS = np.zeros(1 << _SIGNALS.bits)
_WEIGHTS[channels.slots("signals", list(tuning.STARTING_WEIGHTS)) - _SIGNALS.start] = list(
    tuning.STARTING_WEIGHTS.values()
)


def presumed(terms: channels.Terms) -> NDArray[np.float64]:
    """The starting weight of each term in the channel of signals."""
    return _WEIGHTS.take(terms[channels.span(terms, "signals")] - _SIGNALS.start)


def strength(steps: float) -> float:
    """How much of the starting weights counts, once the model has taken so many steps."""
    return tuning.LASTING_SHARE + tuning.EARLY_SHARE / (1 + steps / tuning.STARTING_STEPS)
