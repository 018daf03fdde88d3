"""`spamd rename`."""

import click
import msgspec

from spamd.cli.options import find_user, with_settings
from spamd.cli.undo import unknown_user
from spamd.errors import SpamdError
from spamd.mail.printable import printable
from spamd.settings.root import Settings
from spamd.state.state import State
from spamd.state.undo import rename
from spamd.store.users import has_user


@click.command("rename", short_help="Carry what is kept for a user over to a new name.")
@click.argument("old")
@click.argument("new")
@with_settings
def command(settings: Settings, old: str, new: str) -> None:
    """Carry a user's corrections, lists and history over to a new name. No mail is touched.

    Run it just before or after the mailbox is moved. What NEW already has is kept.
    """
    with State.open(settings) as state:
        state.database.require()
        # The settings may no longer have a place for the old name, as when one mailbox became a tree.
        kept = old.lower() if old and has_user(state.database, printable(old.lower())) else None
        old, new = kept or find_user(settings, old, exact=True), find_user(settings, new, exact=True)
        if old == new:
            raise SpamdError(f'both names stand for the user "{printable(new)}"')
        if not has_user(state.database, old):
            raise unknown_user(old)
        rename(state, old, new)
    click.echo(f"Renamed {printable(old)} to {printable(new)}.")
    if msgspec.json.encode(old) in msgspec.json.encode(settings).lower():
        click.echo(f"The settings still name {printable(old)}; change that there.")
