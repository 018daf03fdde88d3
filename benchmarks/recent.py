"""Today's mail: `python -m benchmarks.recent HOUSEHOLD LISTS HAM --host NAME`.

HOUSEHOLD and LISTS are corpora, and HAM is a folder with a subfolder for each kind of good mail. Each --host
is one whose Authentication-Results the household trusts.
"""

import re
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from unittest.mock import patch

import click
import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from benchmarks.accuracy import HEADING, row
from spamd.filter.filter import Filter
from spamd.learning.tuning import STARTING_WEIGHTS
from spamd.lesson import Kind
from spamd.mail.domains import domain_of, registered
from spamd.mail.message import Message
from spamd.model import presumption
from spamd.model.classifier import Classifier
from spamd.replay.corpus import IndexLine, open_corpus
from spamd.replay.learners import Shipped
from spamd.replay.measures import Results
from spamd.replay.run import Outcome, replay
from spamd.replay.user import Behaviour, User
from spamd.settings.loading import validate
from spamd.settings.root import Settings
from spamd.state.training import interleave
from spamd.terms.document import Document

Mail = Sequence[tuple[Document, bool]]

FOLDS, RIDGE = 5, 0.004
PROMPT = Behaviour(confirmation_delay=20)
_ROUTE = re.compile(
    rb"(?im)^(?:received|dkim-signature|authentication-results|arc-\S+|message-id):.*\n(?:[ \t].*\n)*"
)


def _read(path: Path, settings: Settings) -> Mail:
    read = Filter(settings).read
    with open_corpus(path) as corpus:
        return [(read(Message(corpus.read(entry.name))), entry.spam) for entry in corpus.entries]


def _replay(mail: Mail, settings: Settings, behaviour: Behaviour) -> list[Outcome]:
    entries = [IndexLine(str(n), spam) for n, (_, spam) in enumerate(mail)]
    return list(replay(entries, (it for it, _ in mail), User(Shipped(Filter(settings)), behaviour)))


def _fold(document: Document) -> int:
    return zlib.crc32(registered(domain_of(document.message.sender)).encode()) % FOLDS


def _fitted(sets: Sequence[Mail]) -> dict[str, float]:
    """Starting weights by logistic regression. Ham and spam count equally, and within each so do the sets."""
    present, signs, shares = [], [], []
    for spam in (False, True):
        groups = [group for mail in sets if (group := [it for it, label in mail if label == spam])]
        for group in groups:
            present += [[1, *(signal in it.sources.signals for signal in STARTING_WEIGHTS)] for it in group]
            signs += [1 if spam else -1] * len(group)
            shares += [1 / len(group) / len(groups)] * len(group)
    signed = np.array(present, float) * np.array(signs)[:, None]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        margins = signed @ weights
        value = np.logaddexp(0, -margins) @ shares + RIDGE * weights @ weights / 2
        return value, RIDGE * weights - (expit(-margins) * shares) @ signed

    weights = minimize(loss, np.zeros(signed.shape[1]), jac=True).x
    return dict(zip(STARTING_WEIGHTS, weights[1:].tolist(), strict=True))


def _cross_validated(household: Mail, others: Sequence[Mail], settings: Settings) -> Iterator[Outcome]:
    """Each fold's outcomes in a replay of all the mail, with starting weights fitted without its senders."""
    for fold in range(FOLDS):
        sets = [[pair for pair in mail if _fold(pair[0]) != fold] for mail in (household, *others)]
        with patch.object(presumption, "WEIGHTS", presumption.by_slot(_fitted(sets))):
            outcomes = _replay(household, settings, PROMPT)
        yield from (
            it for it, (document, _) in zip(outcomes, household, strict=True) if _fold(document) == fold
        )


def _forged(message: Message, n: int) -> Message:
    """The same From and template, with other links and by another route."""
    hop = b"Received: from vps.host%d.example (vps.host%d.example [198.51.100.%d]) by mx.example\n" % (
        n,
        n,
        n,
    )
    header, body = message.raw[: message.body_start], message.raw[message.body_start :]
    return Message(
        hop + _ROUTE.sub(b"", header) + re.sub(rb"://[\w.-]+", b"://login.site%d.example" % n, body)
    )


def _forgeries(household: Mail, settings: Settings) -> str:
    """Before each good message from a known sender, a forgery of their last one is dragged to Junk."""
    filter, trial = Filter(settings), Filter(settings)
    last: dict[bytes, Message] = {}
    cases = junked = caught = 0
    for document, spam in household:
        if not spam and (earlier := last.get(document.sender)):
            trial.classifier = Classifier.load([bytes(piece)] for piece in filter.classifier.dump())
            trial.teach(trial.lesson(trial.read(_forged(earlier, 1)), "ann", Kind.CORRECTION, True, b""))
            cases, junked = cases + 1, junked + trial.judge(document, "ann").spam
            caught += trial.judge(trial.read(_forged(earlier, 2)), "ann").spam
        if not spam:
            last[document.sender] = document.message
        filter.teach(filter.lesson(document, "ann", Kind.TRAINING, spam, b""))
    return (
        f"After each of {cases} dragged forgeries: real mail junked {junked}, next forgery caught {caught}."
    )


def _unseen_kinds(household: Mail, kinds: Sequence[Mail], settings: Settings) -> Iterator[str]:
    """How much of each kind of ham is junked after training on the first of the household's mail."""
    ham, spam = ([it for it, label in household if label == wanted] for wanted in (False, True))
    for counts in ((3, 3), (20, 5), (20, 20), (len(ham), len(spam))):
        filter = Filter(settings)
        for document, label in interleave(ham[: counts[0]], spam[: counts[1]]):
            filter.teach(filter.lesson(document, "ann", Kind.TRAINING, label, b""))
        junked = (sum(filter.judge(it, "ann").spam for it, _ in mail) for mail in kinds)
        yield "| {} and {} | {} |".format(*counts, " | ".join(map(str, junked)))


@click.command(help=__doc__)
@click.argument("paths", nargs=3, type=click.Path(exists=True, path_type=Path))
@click.option("--host", "hosts", multiple=True, required=True)
def main(paths: tuple[Path, Path, Path], hosts: tuple[str, ...]) -> None:
    plain, trusting = Settings(), validate({"plugins": {"authentication": {"hosts": hosts}}}, Settings)
    household, lists, empty = _read(paths[0], trusting), _read(paths[1], plain), Filter(trusting)
    kinds = {
        folder.name: [(empty.read(Message(file.read_bytes())), False) for file in sorted(folder.iterdir())]
        for folder in sorted(paths[2].iterdir())
    }
    print(HEADING)
    print(row("Household", Results(_replay(household, trusting, PROMPT))))
    held_out = _cross_validated(household, [lists, *kinds.values()], trusting)
    print(row("The same, cross-validated by sender", Results(list(held_out))))
    with patch.object(presumption, "WEIGHTS", presumption.WEIGHTS * 0):
        print(row("The same, with no starting weights", Results(_replay(household, trusting, PROMPT))))
    print(row("The same, trusting no host", Results(_replay(_read(paths[0], plain), plain, PROMPT))))
    print(row("Lists", Results(_replay(lists, plain, Behaviour()))))
    print("\n| With nothing learned | Ham junked | Spam caught |\n|---|--:|--:|")
    for name, mail in {"household": household, "lists": lists, **kinds}.items():
        verdicts = [[empty.judge(it).spam for it, label in mail if label == spam] for spam in (False, True)]
        print(f"| {name.capitalize()} |", *(f"{sum(it)} of {len(it)} |" for it in verdicts))
    print("\n| Trained on ham and spam |", *(f"Of {len(mail)} {name} |" for name, mail in kinds.items()))
    print("|---|" + "--:|" * len(kinds))
    print(*_unseen_kinds(household, list(kinds.values()), trusting), sep="\n")
    print("", _forgeries(household, trusting), sep="\n")


if __name__ == "__main__":
    main()
