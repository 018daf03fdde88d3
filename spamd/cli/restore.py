"""`spamd restore`."""

from pathlib import Path

import click
from tqdm import tqdm

from spamd.cli.options import with_settings
from spamd.settings.root import Settings
from spamd.state.state import State
from spamd.store import backup
from spamd.store.database import Database
from spamd.store.ledger import Ledger, all_mailboxes
from spamd.watcher.resync import resync
from spamd.watcher.roster import silence


@click.command("restore")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@with_settings
def command(settings: Settings, file: Path) -> None:
    """Replace the whole state with a backup. The daemon may keep running.

    The backup may be of SQLite or of PostgreSQL. Mail that has been moved since teaches nothing.
    """
    with backup.unpacked(file) as source:
        _silence(source)
        with Database(settings) as database:
            if aside := backup.restore(database, source):
                click.echo(f"The damaged state is kept as {aside}.")
    with State.open(settings) as state:
        resync(state, lambda users: tqdm(users, unit=" mailboxes", disable=None, leave=False))
        click.echo(f"Restored {file} into {state.database.driver.name}.")


def _silence(source: Database) -> None:
    """A running watcher sees the old records at once, and must not take what has changed since for drags."""
    mailboxes = all_mailboxes(source)
    with source.transaction() as connection:
        for user, mailbox in mailboxes.items():
            silence(mailbox, new=False)
            Ledger(source, user).save_mailbox(connection, mailbox)
