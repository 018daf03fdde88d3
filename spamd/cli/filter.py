"""`spamd filter`: one message through a pipe."""

import sys
from pathlib import Path

import click

from spamd.cli.options import config_option, state_option, user_option
from spamd.cli.users import find_user
from spamd.envelope import Envelope
from spamd.filter.actions import Action, action_for
from spamd.filter.plugins.waiting import complete
from spamd.filter.scanner import Mail
from spamd.mail.message import Message
from spamd.mail.printable import printable
from spamd.settings.loading import load
from spamd.settings.root import Settings
from spamd.state.state import State


@click.command("filter", short_help="Add the headers to one message, in a pipe.")
@user_option
@config_option
@state_option
def command(user: str | None, config: Path | None, state: str | None) -> None:
    """Copy a message from standard input to standard output, with the headers added.

    This is for procmail, maildrop and fetchmail. If the message cannot be judged, for whatever reason, it is
    copied untagged and the reason goes to standard error. The exit status is 0 once it is copied whole.
    """
    raw = sys.stdin.buffer.read()
    settings = Settings()
    try:
        settings = load(config, {"state": state})
        action = _judge(raw, user, settings)
    except Exception as error:  # In a pipe, an error in place of the message would lose it.
        click.echo(f"spamd: the message passes untagged: {printable(str(error) or repr(error))}", err=True)
        action = action_for(None, settings)
    sys.stdout.buffer.write(action.apply(raw))
    sys.stdout.buffer.flush()


def _judge(raw: bytes, name: str | None, settings: Settings) -> Action:
    user = find_user(settings, name)
    with State.open(settings) as state:
        return complete(state.scanner.judge([Mail(Message(raw), Envelope("filter"), [user])]))[0][0]
