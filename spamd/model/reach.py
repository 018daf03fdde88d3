"""How far one lesson may move the shared model. A step also carries along all mail that is like its own."""

from spamd.learning import tuning
from spamd.lesson import Kind, Lesson
from spamd.model.samples import Samples
from spamd.terms import channels
from spamd.terms.likeness import signature
from spamd.terms.signals import FORMS

_FORMS = frozenset(channels.slots("signals", FORMS).tolist())


def is_form(terms: channels.Terms) -> bool:
    """Whether it is of a kind that programs write to a pattern, so that good and bad ones are near-copies."""
    return not _FORMS.isdisjoint(terms[channels.span(terms, "signals")].tolist())


def limits(
    lesson: Lesson, terms: channels.Terms, margin: float, ham: Samples, learned_ham: float
) -> tuple[float, float]:
    """The share of a step that is taken, and the margin on its own side to which it may carry the message."""
    if not lesson.spam:
        return 1.0, tuning.HAM_REACH
    most = tuning.SPAM_REACH
    if lesson.kind is Kind.TRAINING:
        # The less ham a model knows, the more of the kinds that it has not seen would be carried along.
        most -= (most - tuning.LEAST_REACH) / (1 + learned_ham / tuning.TRAINED_HAM)
    if margin >= tuning.SURE_MARGIN:
        return 1.0, most
    # What good mail also has, such as a template or a footer, tells nothing of spam.
    own: float = 1 - ham.shared(signature(terms)).mean().item()
    share = min(1.0, own / (1 - tuning.UNRELATED))
    if is_form(terms):
        return share, tuning.LEAST_REACH
    # The more like ham a spam looks, the more ham lies near it.
    return share, max(tuning.LEAST_REACH, min(most, tuning.SPAM_REACH + tuning.REACH_LOST * margin))
