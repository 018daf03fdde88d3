"""What the signals are presumed to say, before the site's own mail has shown better.

The presumption is added to the model's margin, and weakens as the model learns. The model learns as if it
were not there.
"""

import numpy as np
from numpy.typing import NDArray

from spamd.learning import tuning
from spamd.terms import channels

_SIGNALS = channels.CHANNELS["signals"]


def by_slot(weights: dict[str, float]) -> NDArray[np.float64]:
    table = np.zeros(1 << _SIGNALS.bits)
    table[channels.slots("signals", list(weights)) - _SIGNALS.start] = list(weights.values())
    return table


WEIGHTS = by_slot(tuning.STARTING_WEIGHTS)


def presumed(terms: channels.Terms) -> NDArray[np.float64]:
    """The starting weight of each term in the channel of signals."""
    return WEIGHTS.take(terms[channels.span(terms, "signals")] - _SIGNALS.start)


def strength(signals: float, margin: float, ham: float, spam: float) -> float:
    """How much counts of starting weights that add up to `signals`, for a model that has learned so much.

    Much good mail has a few signs of spam. So unless they are many, they at most double the model's margin,
    until it knows enough ham to speak for such mail.
    """
    share = tuning.LASTING_SHARE + tuning.EARLY_SHARE / (1 + (ham + spam) / tuning.STARTING_STEPS)
    most = max(margin, tuning.HINT * (1 + ham / tuning.HINT_HAM))
    return min(share, most / signals) if 0 < signals < tuning.SURE_SIGNALS else share


def leniency(signals: float, unseen: float, ham: float, spam: float, trained_spam: float) -> float:
    """Points in favour of a message with few signs of spam, and this share of `unseen` terms.

    A model that was trained in bulk on many kinds of spam and few of ham takes other kinds of ham for spam.
    """
    innocence = min(1.0, max(0.0, 1 - signals / tuning.CLEAR_SIGNALS))
    bias = trained_spam / (ham + spam + tuning.LENIENT_STEPS) / (1 + ham / tuning.LENIENT_HAM)
    return tuning.LENIENCY * max(0.0, unseen - tuning.FAMILIAR) * innocence * bias
