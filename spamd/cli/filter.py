"""`spamd filter`: one message through a pipe. While a daemon runs, `handoff` does the work instead."""

import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import click

from spamd.cli.options import config_option, find_user, state_option, user_option
from spamd.envelope import Envelope
from spamd.errors import SpamdError
from spamd.filter.actions import Action, action_for
from spamd.filter.plugins.waiting import complete
from spamd.filter.scanner import Mail
from spamd.mail.isolation import isolated
from spamd.mail.message import Message
from spamd.mail.printable import printable
from spamd.mail.saved import as_message, is_recoded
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
    with ExitStack() as stack:
        try:
            settings = load(config, {"state": state})
            action = _judge(raw, user, settings, stack)
        except Exception as error:  # In a pipe, an error in place of the message would lose it.
            reason = printable(str(error) or repr(error))
            click.echo(f"spamd: the message passes untagged: {reason}", err=True)
            action = action_for(None, settings)
        sys.stdout.buffer.writelines([raw] if is_recoded(raw) else action.splice(raw))
        sys.stdout.buffer.flush()


def _judge(raw: bytes, name: str | None, settings: Settings, stack: ExitStack) -> Action:
    if is_recoded(raw):
        raise SpamdError("it is compressed or in UTF-16, so headers would damage it")
    mail = Mail(Message(as_message(raw)), Envelope("filter"), [find_user(settings, name)])
    state = stack.enter_context(State.open(settings))
    if state.ready:
        state.scanner.observers.append(state.history.observe)
        stack.callback(_record, state)
    with isolated(for_loop=False):
        return complete(state.scanner.judge([mail]))[0][0]


def _record(state: State) -> None:
    with suppress(Exception):  # The message has been passed on, so the status must be 0.
        state.history.flush()
