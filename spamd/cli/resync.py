"""`spamd resync`."""

import click

from spamd.cli.options import mailbox_progress, with_settings
from spamd.errors import SpamdError
from spamd.settings.root import Settings
from spamd.state.state import State
from spamd.watcher.sync import resync


@click.command("resync")
@with_settings
def command(settings: Settings) -> None:
    """Record where mail now is, without learning from it.

    Stop the daemon and its sockets (`systemctl stop 'spamd-3lm*'`), restore the mail from its backup, run
    this, and start them again.
    """
    with State.open(settings) as state:
        done, unread = resync(state, mailbox_progress)
    if not done:
        where = settings.mail_template or "the settings"
        raise SpamdError(
            f'no mailbox can be read in {where}; check the setting "maildir", or try `spamd doctor`'
        )
    click.echo(f"Recorded {done:,} mailbox{'' if done == 1 else 'es'}; nothing was learned.")
    if unread:
        click.echo(
            f"{len(unread):,} could not be read ({', '.join(unread[:5])}), and are recorded once they can."
        )
