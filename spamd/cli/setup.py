"""`spamd setup`."""

import os
import sys
from pathlib import Path

import click

from spamd.cli.options import config_option, state_option
from spamd.errors import SpamdError
from spamd.settings.places import SYSTEM_FILE, own_file
from spamd.setup.account import write_account
from spamd.setup.machine import DovecotSetup, PostfixSetup, program
from spamd.setup.script import Script
from spamd.setup.server import ServerSetup

_EXISTING = click.Path(exists=True, path_type=Path)


@click.command("setup", short_help="Print the settings and lines for this machine or an IMAP account.")
@click.argument("address", required=False)
@config_option
@state_option
@click.option("--login", metavar="NAME", default="", help="The account's login, unless ADDRESS has it.")
@click.option("--postfix", type=_EXISTING, metavar="DIR", help="The folder of another main.cf.")
@click.option("--dovecot", type=_EXISTING, metavar="FILE", help="Another dovecot.conf.")
@click.option("--listen", metavar="HOST:PORT", default="", help="Where Postfix is to reach the filter.")
@click.option(
    "--write", is_flag=True, help="Write the filter's own settings file, and an account's password."
)
def command(
    address: str | None,
    config: Path | None,
    state: str | None,
    login: str,
    postfix: Path | None,
    dovecot: Path | None,
    listen: str,
    write: bool,
) -> None:
    """Print the settings and the lines to add, as shell commands.

    With no ADDRESS it looks at this machine's Postfix and Dovecot. ADDRESS is an IMAP account, such as
    ada@example.org or imaps://ada@imap.example.org. It changes nothing unless --write is given, and then only
    its own files.
    """
    config = config or Path(own_file() if address or os.geteuid() else SYSTEM_FILE)
    script = Script(config.absolute(), state and os.path.abspath(os.path.expanduser(state)), write)
    if address:
        write_account(script, address, login, _ask_password)
    elif not program("doveconf"):
        raise SpamdError(
            "there is no Dovecot here. For any other IMAP server, give its address: spamd setup imaps://HOST "
            "--login NAME"
        )
    else:
        mta = PostfixSetup(postfix) if postfix or program("postconf") else None
        ServerSetup(script, DovecotSetup(dovecot), mta, listen).write()
    click.echo(str(script))


def _ask_password(question: str) -> str:
    return str(click.prompt(question, hide_input=True, err=True)) if sys.stdin.isatty() else ""
