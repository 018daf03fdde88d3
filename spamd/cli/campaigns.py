"""`spamd campaigns`: the groups in recent mail."""

import time

import click
import msgspec

from spamd.campaigns.recent import Campaign, recent_campaigns
from spamd.cli.options import find_user, json_option, with_settings
from spamd.errors import SpamdError
from spamd.mail.printable import printable
from spamd.settings.root import Settings
from spamd.state.state import State

_LINE = "{:>5}  {:>7}  {:<16}  {:<16}  {}"


@click.command("campaigns", short_help="List groups of like messages in recent mail.")
@click.option("--user", metavar="USER", help="Only this user's mail: a name or an address.")
@click.option(
    "--limit", type=click.IntRange(0), default=30, show_default=True, metavar="N", help="How many; 0 for all."
)
@json_option
@with_settings
def command(settings: Settings, user: str | None, limit: int, as_json: bool) -> None:
    """List groups of like messages in recent mail.

    Groups that are partly in Junk come first, since that is where mistakes hide. Then come the largest.
    """
    if not settings.history.keep_days:
        raise SpamdError('campaigns are found in the history, but setting "history.keep_days" is 0')
    with State.open(settings) as state:
        campaigns = recent_campaigns(state, None if user is None else find_user(settings, user))
    shown = campaigns[: limit or None]
    if as_json:
        click.echo(msgspec.json.encode(shown))
    elif not campaigns:
        click.echo("There are no campaigns in recent mail.")
    else:
        click.echo(_LINE.format("Size", "In Junk", "First seen", "Last seen", "Subject"))
        for campaign in shown:
            click.echo(_line(campaign))
        if len(campaigns) > len(shown):
            click.echo(f"{len(campaigns) - len(shown)} more are shown with --limit 0.")


def _line(campaign: Campaign) -> str:
    percent = round(100 * campaign.junk_share)
    if campaign.split:
        percent = min(max(percent, 1), 99)  # One stray among hundreds must not be rounded away.
    seen = (
        time.strftime("%Y-%m-%d %H:%M", time.localtime(at))
        for at in (campaign.first_seen, campaign.last_seen)
    )
    return _LINE.format(
        campaign.size, f"{percent}%", *seen, printable(campaign.subject, 60) or "(no subject)"
    )
