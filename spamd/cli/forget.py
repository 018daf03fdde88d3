"""`spamd forget`."""

import re

import click

from spamd.cli.options import find_user, user_option, with_settings
from spamd.cli.undo import report, unknown_user
from spamd.errors import SpamdError
from spamd.mail.identity import identity
from spamd.mail.message import Message
from spamd.mail.paths import find_messages
from spamd.mail.printable import printable
from spamd.settings.root import Settings
from spamd.state.state import State
from spamd.state.undo import forget_messages, forget_user
from spamd.store import search
from spamd.store.database import Database
from spamd.store.users import has_user


@click.command("forget")
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option("--id", "ids", multiple=True, metavar="ID", help="A message, by its id or its verdict's.")
@user_option
@with_settings
def command(settings: Settings, paths: tuple[str, ...], ids: tuple[str, ...], user: str | None) -> None:
    """Forget some messages, or all that is kept about a user.

    With messages, their lessons are taken back and their verdicts erased: everyone's, or with --user one
    user's. With --user alone, everything of that user's is. No mail is touched.
    """
    if not (paths or ids or user):
        raise click.UsageError("give a message's PATH or --id, or --user")
    identities = [identity(Message(it.read())) for it in find_messages(paths)]
    whose = None if user is None else find_user(settings, user, exact=True)
    with State.open(settings) as state:
        state.database.require()
        identities += [_identity(state.database, given) for given in ids]
        known = whose is None or has_user(state.database, whose)
        if whose and not (paths or ids):
            # Even for a name in no table: the snapshots outlast a user's mailbox, lessons and verdicts.
            verb, undone = f"Forgot {printable(whose)}, and took back", forget_user(state, whose)
        else:
            verb, undone = "Took back", forget_messages(state, identities, whose)
    if whose and not known:
        raise unknown_user(whose)
    report(undone, verb)


def _identity(database: Database, given: str) -> bytes:
    """A Message-ID is not taken: its sender chooses it, and could make it another message's."""
    wanted = given.strip().lower()
    if re.fullmatch("[0-9a-f]{32}", wanted):
        return bytes.fromhex(wanted)
    for verdict in search.by_id(database, wanted):
        if verdict.id == wanted:
            return verdict.identity
    raise SpamdError(f'no verdict has the id "{printable(given, 80)}"; find it with `spamd history`')
