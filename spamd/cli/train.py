"""`spamd train`."""

from functools import partial

import click

from spamd.cli.options import user_option, with_settings
from spamd.cli.progress import progress
from spamd.cli.users import find_user
from spamd.errors import SpamdError
from spamd.filter.bulk import forked
from spamd.filter.filter import Filter
from spamd.mail.paths import find_unopened
from spamd.mail.printable import printable
from spamd.settings.root import Settings
from spamd.state.state import State
from spamd.state.training import Trainer, interleave, make_lessons

_MOST_NAMED = 10


@click.command("train")
@click.option("--ham", multiple=True, metavar="PATH", help="Good mail. It may be given several times.")
@click.option("--spam", multiple=True, metavar="PATH", help="Spam. It may be given several times.")
@user_option
@with_settings
def command(settings: Settings, ham: tuple[str, ...], spam: tuple[str, ...], user: str | None) -> None:
    """Learn from mail that is already sorted.

    PATH is a message, an mbox, a Maildir, a folder of messages, or - for standard input. Training a message
    again changes nothing, unless it is given as the other class: that corrects it.
    """
    if not ham and not spam:
        raise click.UsageError("give --ham PATH, --spam PATH, or both")
    messages = interleave(list(find_unopened(ham)), list(find_unopened(spam)))
    make = partial(make_lessons, Filter(settings), find_user(settings, user))
    with forked(make, messages) as made, State.open(settings) as state:
        trainer = Trainer(state)
        trainer.teach(progress(made, "Training", len(messages)))
    unread = trainer.unread
    if unread and not (trainer.taught or trainer.known):
        raise SpamdError(f"nothing could be read: {printable(unread[0])}")
    for reason in unread[:_MOST_NAMED]:
        click.echo(f"spamd: passed over {printable(reason)}", err=True)
    notes = {"known already": trainer.known, "given as both": trainer.contrary, "unreadable": len(unread)}
    click.echo(
        f"Learned {trainer.taught[False]:,} ham and {trainer.taught[True]:,} spam"
        + "".join(f"; {count:,} {note}" for note, count in notes.items() if count)
        + "."
    )
