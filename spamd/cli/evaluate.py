"""`spamd evaluate`: the replay."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TextIO

import click
from msgspec.structs import asdict

from spamd.cli.options import json_option, progress, with_settings
from spamd.filter.filter import Filter
from spamd.replay.ahead import read_ahead
from spamd.replay.corpus import Corpus, open_corpus, own_mail
from spamd.replay.learners import Compared, Learner, Shipped
from spamd.replay.measures import Results, as_dict, rows
from spamd.replay.run import Outcome, replay, thinned
from spamd.replay.user import Behaviour, User
from spamd.settings.root import Settings
from spamd.verdict import label

_COUNT = {"type": click.IntRange(0), "metavar": "N"}
_SHARE: dict[str, Any] = {"type": click.FloatRange(0, 1), "metavar": "SHARE"}
_OUTPUT: dict[str, Any] = {"type": click.File("w", "utf-8", "surrogateescape", lazy=False), "metavar": "FILE"}
_DEFAULT = Behaviour()


def _behaviour(name: str, about: str, **details: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    default = getattr(_DEFAULT, name.replace("-", "_"))
    return click.option(f"--{name}", default=default, show_default=True, help=about, **details)


@click.command("evaluate", short_help="Replay labelled mail from an empty model.")
@click.argument("path", metavar="[CORPUS]", required=False, type=click.Path(exists=True, path_type=Path))
@click.option("--index", default="full", show_default=True, metavar="NAME", help="Which index of the corpus.")
@click.option("--ham", multiple=True, metavar="PATH", help="Your own good mail, in place of a corpus.")
@click.option("--spam", multiple=True, metavar="PATH", help="Your own spam.")
@click.option("--spam-share", help="Thin the spam at random to this share of the corpus.", **_SHARE)
@click.option(
    "--limit", type=click.IntRange(1), metavar="N", help="Only the first N messages, after thinning."
)
@_behaviour(
    "feedback",
    "drags: mistakes are corrected, and the rest is confirmed later. full: every label at once. "
    "mistakes: corrections only.",
    type=click.Choice(["drags", "full", "mistakes"], case_sensitive=False),
)
@_behaviour("correction-delay", "Messages that come before a mistake is corrected.", **_COUNT)
@_behaviour("confirmation-delay", "Messages that come before the rest is confirmed.", **_COUNT)
@_behaviour("reported", "The share of mistakes that are corrected.", **_SHARE)
@_behaviour("wrong", "The share of messages about which the user is wrong.", **_SHARE)
@_behaviour("junk-until", "The user never opens Junk after this many messages.", **_COUNT)
@_behaviour("seed", "The seed of the user's chance, the thinning and the folds.", **_COUNT)
@click.option(
    "--model",
    type=click.Choice(["3lm", "3lm-paper", "centroid", "artc", "knn"], case_sensitive=False),
    default="3lm",
    help="The shipped model, or one to compare it with.",
)
@click.option("--folds", type=click.IntRange(2), metavar="N", help="Cross-validate, in place of a replay.")
@click.option("--results", help="Write a line for each message, as the TREC toolkit does.", **_OUTPUT)
@click.option("--report", help="Write an HTML page with curves.", **_OUTPUT)
@json_option
@with_settings
def command(
    settings: Settings,
    path: Path | None,
    index: str,
    ham: tuple[str, ...],
    spam: tuple[str, ...],
    spam_share: float | None,
    limit: int | None,
    model: str,
    folds: int | None,
    results: TextIO | None,
    report: TextIO | None,
    as_json: bool,
    **habits: Any,
) -> None:
    """Replay labelled mail through the filter, from an empty model, for a simulated user.

    CORPUS is a TREC-style index file, a corpus folder or its tar archive. The live state is not touched.
    """
    if bool(path) == bool(ham or spam):
        raise click.UsageError("give either a CORPUS, or your own mail with --ham and --spam")
    if folds and (results or report):
        raise click.UsageError("--results and --report describe a replay, so they cannot go with --folds")
    behaviour = Behaviour(**habits)
    with ExitStack() as stack:
        corpus = stack.enter_context(open_corpus(path, index)) if path else own_mail(ham, spam)
        if spam_share is not None:
            corpus = corpus._replace(entries=thinned(corpus.entries, spam_share, behaviour.seed))
        corpus = corpus._replace(entries=corpus.entries[:limit])
        if folds:
            _cross_validate(corpus, model, folds, behaviour.seed, as_json)
            return
        outcomes = _replay(corpus, model, behaviour, settings)
    if results:
        results.writelines(
            f"{o.name} judge={label(o.spam)} class={label(o.judged_spam)} score={o.score!r}\n"
            for o in outcomes
        )
    measured = Results(outcomes)
    figures = measured.counts(), measured.estimates()
    conditions = {"model": model, "spam_share": spam_share} | asdict(behaviour)
    if report:
        from spamd.replay.report import render  # matplotlib is slow to import.

        told = ", ".join(f"{key.replace('_', ' ')} {it}" for key, it in conditions.items() if it is not None)
        title = path.resolve().name if path else "your own mail"
        report.write(render(measured, rows(*figures), title, told.capitalize() + "."))
    if as_json:
        click.echo(json.dumps(as_dict(*figures) | conditions))
    else:
        for title, figure, remark in rows(*figures):
            click.echo(f"{title:<36}{figure:>9}  {remark}".rstrip())


def _replay(corpus: Corpus, model: str, behaviour: Behaviour, settings: Settings) -> list[Outcome]:
    filter = Filter(settings)
    learner: Learner = Shipped(filter)
    if model != "3lm":
        from spamd.experiments.models import make  # scipy is slow to import.

        learner = Compared(make(model))
    with read_ahead(corpus, filter) as documents:
        outcomes = replay(corpus.entries, documents, User(learner, behaviour))
        return list(progress(outcomes, "Replaying", sum(entry.judge for entry in corpus.entries)))


def _cross_validate(corpus: Corpus, model: str, folds: int, seed: int, as_json: bool) -> None:
    from spamd.experiments.folds import cross_validate

    messages = [(corpus.read(entry.name), entry.spam) for entry in corpus.entries if entry.judge]
    figures = cross_validate(model, messages, folds, seed)
    if as_json:
        click.echo(json.dumps({"messages": len(messages), **figures, "model": model, "folds": folds}))
    else:
        for name, figure in figures.items():
            click.echo(f"{name.capitalize():<12}{figure:>10.6g}")
