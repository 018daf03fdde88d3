"""`spamd run`."""

import signal
from pathlib import Path

import click
import uvloop

from spamd.cli.options import config_option, state_option
from spamd.settings.loading import load


@click.command("run")
@config_option
@state_option
@click.option("--listen", metavar="ADDR", help="The SMTP proxy's address. Unset, 127.0.0.1:10024.")
@click.option("--maildir", metavar="DIR", help="One mailbox, or a template with {user} and {domain}.")
@click.option("--relay", metavar="URL", help='The next hop: smtp://HOST:PORT, lmtp://HOST:PORT or "local".')
@click.option("--lmtp", metavar="ADDR", help="Also take mail by LMTP.")
@click.option("--milter", metavar="ADDR", help="Also serve as a milter.")
@click.option("--spamc", metavar="ADDR", help="Also answer spamc and Exim.")
@click.option("--web", metavar="ADDR", help="Serve the page, the API and the metrics.")
@click.option("--workers", type=int, metavar="N", help="How many processes judge mail.")
@click.option("--service", is_flag=True, help="Run as a system service: no proxy until a relay is set.")
def command(config: Path | None, service: bool, **flags: object) -> None:
    """Run the daemon: judge mail, and learn from what users drag.

    ADDR is HOST:PORT, or the path of a Unix socket. Without a relay, mail is delivered into the Maildir.
    SIGHUP reloads the settings. SIGTERM finishes the open transactions and stops.
    """
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # Until there is something to reload.
    from spamd.daemon.daemon import run

    uvloop.run(run(lambda: load(config, flags), service))
