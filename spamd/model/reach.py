"""How far one lesson may move the shared model. A step also carries along all mail that is like its own."""

from spamd.learning import tuning
from spamd.model.samples import Samples
from spamd.terms import channels
from spamd.terms.likeness import signature
from spamd.terms.signals import FORMS

_FORMS = frozenset(channels.slots("signals", FORMS).tolist())


def limits(terms: channels.Terms, margin: float, spam: bool, ham: Samples) -> tuple[float, float]:
    """The share of a step that is taken, and the margin on its own side to which it may carry the message."""
    if not spam:
        return 1.0, tuning.HAM_REACH
    if margin >= tuning.SURE_MARGIN:
        return 1.0, tuning.SPAM_REACH
    # What good mail also has, such as a template or a footer, tells nothing of spam.
    own: float = 1 - ham.shared(signature(terms)).mean().item()
    share = min(1.0, own / (1 - tuning.UNRELATED))
    if not _FORMS.isdisjoint(terms[channels.span(terms, "signals")].tolist()):
        return share, tuning.LEAST_REACH
    # The more like ham a spam looks, the more ham lies near it.
    return share, max(tuning.LEAST_REACH, tuning.SPAM_REACH + tuning.REACH_LOST * min(margin, 0.0))
