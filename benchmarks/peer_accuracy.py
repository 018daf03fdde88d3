"""Other filters beside us, on one stream: `python -m benchmarks.peer_accuracy CORPUS`.

It runs where there is no network, so they lack their blocklists and cannot check SPF, DKIM or DMARC.
"""

import json
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path

import click
import numpy as np

from benchmarks.peers.bogofilter import Bogofilter
from benchmarks.peers.isolation import leave_the_network
from benchmarks.peers.rspamd import Rspamd, RspamdWithRules
from benchmarks.peers.spamassassin import SpamAssassin
from spamd.feedback.policy import Teaching
from spamd.filter.filter import Filter
from spamd.lesson import Kind
from spamd.mail.message import Message
from spamd.replay.ahead import read_ahead
from spamd.replay.corpus import Corpus, open_corpus
from spamd.replay.learners import Shipped
from spamd.replay.measures import Results, mcnemar
from spamd.replay.run import Outcome, replay
from spamd.replay.user import Behaviour, User
from spamd.settings.root import Settings
from spamd.terms.document import Document

Program = Bogofilter | Rspamd | SpamAssassin


class Peer:
    def __init__(self, program: Program) -> None:
        self.program = program

    def judge(self, document: Document) -> tuple[bool, float]:
        return self.program.judge(document.message.raw)

    def teach(self, document: Document, teaching: Teaching, when: float) -> None:
        if teaching.kind in (Kind.CORRECTION, Kind.CONFIRMATION):
            self.program.learn(document.message.raw, teaching.spam)


def replay_peer(program: Program, corpus: Corpus, behaviour: Behaviour) -> Iterator[Outcome]:
    messages = (Message(corpus.read(entry.name)) for entry in corpus.entries if entry.judge)
    documents = map(Filter(Settings()).read, messages)
    return replay(corpus.entries, documents, User(Peer(program), behaviour))


def _running(kind: type[Program], folder: Path) -> AbstractContextManager[Program]:
    if kind is Bogofilter:
        return nullcontext(Bogofilter(folder))
    return SpamAssassin.running() if kind is SpamAssassin else kind.running(folder)


def at_best_threshold(outcomes: list[Outcome]) -> list[Outcome]:
    """The threshold with the fewest errors, chosen in hindsight."""
    results = Results(outcomes)
    ham, spam, candidates = (
        np.sort(results.scores[~results.spam]),
        np.sort(results.scores[results.spam]),
        results.scores,
    )
    best = candidates[np.argmin(len(ham) - ham.searchsorted(candidates) + spam.searchsorted(candidates))]
    return [outcome._replace(judged_spam=outcome.score >= best) for outcome in outcomes]


def _row(title: str, results: Results, ours: Results) -> str:
    counts = "{errors:,} | {ham_misfiled:,} | {spam_missed:,}".format(**results.counts())
    area, p = results.estimates()["one_minus_roca_percent"].value, mcnemar(ours.wrong, results.wrong)
    significance = "" if results is ours else f"{p:.0e}" if p > 1e-300 else "below 1e-300"
    return f"| {title} | {counts} | {area:.4f} | {significance} |"


@click.command(help=__doc__)
@click.argument("path", metavar="CORPUS", type=click.Path(exists=True, path_type=Path))
@click.option("--feedback", type=click.Choice(["drags", "full"]), default="drags", show_default=True)
@click.option("--confirmation-delay", default=800, show_default=True)
@click.option("--rules", is_flag=True, help="Give Rspamd its local rules too, and add SpamAssassin.")
@click.option(
    "--keep", type=click.Path(path_type=Path), help="A folder in which the peers' replays are kept."
)
def main(path: Path, feedback: str, confirmation_delay: int, rules: bool, keep: Path | None) -> None:
    leave_the_network()
    behaviour, peers = Behaviour(feedback, confirmation_delay=confirmation_delay), {}
    with open_corpus(path) as corpus:
        for kind in (Bogofilter, RspamdWithRules, SpamAssassin) if rules else (Bogofilter, Rspamd):
            with ExitStack() as stack:
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
                kept = (keep or folder) / f"{kind.name}-{path.name}-{feedback}-{confirmation_delay}.json"
                if not kept.exists():
                    program = stack.enter_context(_running(kind, folder / "own"))
                    outcomes = list(replay_peer(program, corpus, behaviour))
                    if not isinstance(program, Bogofilter) and not program.used_bayes:
                        raise click.ClickException(f"{kind.name} never used what it was taught")
                    kept.write_text(json.dumps(outcomes))
                peers[kind.name] = [Outcome(*outcome) for outcome in json.loads(kept.read_text())]
        filter = Filter(Settings())
        with read_ahead(corpus, filter) as documents:
            ours = Results(list(replay(corpus.entries, documents, User(Shipped(filter), behaviour))))
    print("| Filter | Errors | Ham misfiled | Spam missed | (1-ROCA)% | McNemar's p |")
    print("|---|--:|--:|--:|--:|--:|")
    print(_row("spamd", ours, ours))
    for name, outcomes in peers.items():
        print(_row(f"{name}; default threshold", Results(outcomes), ours))
        print(_row(f"{name}; best threshold", Results(at_best_threshold(outcomes)), ours))


if __name__ == "__main__":
    main()
