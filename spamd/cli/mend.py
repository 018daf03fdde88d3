"""`spamd mend`: put a verdict right."""

import click

from spamd.cli.options import find_user, with_settings
from spamd.settings.root import Settings
from spamd.state.state import State
from spamd.tickets.mending import list_sender, relabel


@click.command("mend", short_help="Put a verdict right: teach, move, allow or block.")
@click.argument("id")
@click.option("--ham", is_flag=True, help="It is good mail: learn that, and move it out of Junk.")
@click.option("--spam", is_flag=True, help="It is spam: learn that, and move it to Junk.")
@click.option("--allow", is_flag=True, help="Allow its sender from now on.")
@click.option("--block", is_flag=True, help="Block its sender from now on.")
@click.option("--domain", is_flag=True, help="Allow or block the sender's whole domain.")
@click.option("--site", is_flag=True, help="Allow or block for everyone, and not only for this user.")
@click.option("--user", metavar="USER", help="Whose copy, if several users got the message.")
@with_settings
def command(
    settings: Settings,
    id: str,
    ham: bool,
    spam: bool,
    allow: bool,
    block: bool,
    domain: bool,
    site: bool,
    user: str | None,
) -> None:
    """Put a verdict right, as its user could have, and keep it from happening again.

    ID is a verdict's id, from `spamd history`, the log or the message's X-Spam-Status. A Message-ID or a
    queue id will do if it names one message.
    """
    if (ham or allow) == (spam or block):
        raise click.UsageError("give --ham, --allow or both; or else --spam, --block or both")
    if (domain or site) and not (allow or block):
        raise click.UsageError("--domain and --site go with --allow or --block")
    whose = None if user is None else find_user(settings, user)
    with State.open(settings) as state:
        state.database.require()
        if allow or block:
            click.echo("\n".join(list_sender(state, id, whose, allow, domain, site)))
        if ham or spam:
            click.echo("\n".join(relabel(state, id, whose, spam)))
