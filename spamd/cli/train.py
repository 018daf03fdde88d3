"""`spamd train`."""

from functools import partial

import click

from spamd.cli.options import find_user, progress, user_option, with_settings
from spamd.filter.bulk import LEARNERS_WORKERS, forked
from spamd.filter.filter import Filter
from spamd.mail.paths import find_unopened, report_skipped
from spamd.settings.root import Settings
from spamd.state.state import State
from spamd.state.training import Trainer, interleave, make_lessons


@click.command("train")
@click.option("--ham", multiple=True, metavar="PATH", help="Good mail. It may be given several times.")
@click.option("--spam", multiple=True, metavar="PATH", help="Spam. It may be given several times.")
@click.option(
    "--attached/--no-attached",
    default=None,
    help="Learn the messages that are attached to each message, as in forwarded reports; or never do.",
)
@user_option
@with_settings
def command(
    settings: Settings, ham: tuple[str, ...], spam: tuple[str, ...], attached: bool | None, user: str | None
) -> None:
    """Learn from mail that is already sorted.

    PATH is a message, an mbox, a Maildir, a folder of messages, or - for standard input. Training a message
    again changes nothing, unless it is given as the other class: that corrects it. What is not mail is
    skipped.
    """
    if not ham and not spam:
        raise click.UsageError("give --ham PATH, --spam PATH, or both")
    messages = interleave(list(find_unopened(ham)), list(find_unopened(spam)))
    make = partial(make_lessons, Filter(settings), find_user(settings, user), attached)
    with forked(make, messages, LEARNERS_WORKERS) as made, State.open(settings) as state:
        trainer = Trainer(state)
        trainer.teach(progress(made, "Training", len(messages)))
    report_skipped(trainer.skipped, trainer.taught.total() + trainer.known + trainer.reports.total())
    for is_spam, count in trainer.reports.items():
        click.echo(
            f"spamd: {count:,} of the {'spam' if is_spam else 'ham'} look like reports that forward a "
            f"message as an attachment{', and were not learned' if is_spam else ''}. Give --attached to "
            "learn the attached messages, or --no-attached to learn these as they are.",
            err=True,
        )
    skipped = len(trainer.skipped) + trainer.reports[True]
    notes = {"known already": trainer.known, "given as both": trainer.contrary, "skipped": skipped}
    click.echo(
        f"Learned {trainer.taught[False]:,} ham and {trainer.taught[True]:,} spam"
        + "".join(f"; {count:,} {note}" for note, count in notes.items() if count)
        + "."
    )
