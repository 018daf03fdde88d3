"""`spamd allow`, and what `spamd block` shares with it."""

import json
import time

import click
from msgspec.structs import asdict

from spamd.cli.options import find_user, json_option, user_option, with_settings
from spamd.filter.filter import Filter
from spamd.mail.printable import printable
from spamd.settings.root import Settings
from spamd.state.lists import StoredLists
from spamd.store.database import Database

entry_argument = click.argument("entry", required=False)
remove_option = click.option("--remove", is_flag=True, help="Take the entry off the list.")


@click.command("allow")
@entry_argument
@click.option(
    "--route",
    default="",
    metavar="ROUTE",
    help='For a sender with no SPF or DKIM: the network or the service that their mail comes by, or "usual".',
)
@user_option
@remove_option
@json_option
@with_settings
def command(
    settings: Settings, entry: str | None, route: str, user: str | None, remove: bool, as_json: bool
) -> None:
    """Keep a sender's mail out of Junk, for one user or for all.

    ENTRY is an address, or a domain with those under it. Since anyone can forge a From, it applies to mail
    that SPF or DKIM proves, or that comes by --route. Without ENTRY, show the list.
    """
    change_or_show(settings, True, entry, user, remove, as_json, route)


def change_or_show(
    settings: Settings,
    allow: bool,
    entry: str | None,
    user: str | None,
    remove: bool,
    as_json: bool,
    route: str = "",
) -> None:
    if entry is None and (remove or route):
        raise click.UsageError(f"{'--remove' if remove else '--route'} needs an ENTRY")
    whose = None if user is None else find_user(settings, user)
    with Database(settings) as database:
        lists = StoredLists(database, Filter(settings))
        if entry is not None:
            said = (lists.remove if remove else lists.add)(entry, allow, whose, route)
            click.echo(json.dumps({"result": said}) if as_json else said)
            return
        listed = [it for it in lists.entries(whose) if it.allow == allow]
    for it in listed:
        day, by_route = (
            time.strftime("%Y-%m-%d", time.localtime(it.time)),
            f"  by {it.route}" if it.route else "",
        )
        line = printable(f"{it.entry:<40}  {it.user or 'everyone':<24}  {day}{by_route}", 1000)
        click.echo(json.dumps(asdict(it)) if as_json else line)
    if not listed and not as_json:
        click.echo(f"The {'allow' if allow else 'block'} list in the state is empty.", err=True)
