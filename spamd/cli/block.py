"""`spamd block`."""

import click

from spamd.cli.allow import change_or_show, entry_argument, remove_option
from spamd.cli.options import json_option, user_option, with_settings
from spamd.settings.root import Settings


@click.command("block")
@entry_argument
@user_option
@remove_option
@json_option
@with_settings
def command(settings: Settings, entry: str | None, user: str | None, remove: bool, as_json: bool) -> None:
    """Junk a sender's mail, for one user or for all.

    ENTRY is an address, or a domain with those under it. Without ENTRY, show the list.
    """
    change_or_show(settings, False, entry, user, remove, as_json)
