"""`spamd restore`."""

from pathlib import Path

import click

from spamd.cli.options import mailbox_progress, with_settings
from spamd.settings.root import Settings
from spamd.state.state import State
from spamd.store import backup
from spamd.store.database import Database
from spamd.store.mailboxes import silence_all
from spamd.watcher.sync import resync


@click.command("restore")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@with_settings
def command(settings: Settings, file: Path) -> None:
    """Replace the whole state with a backup. The daemon may keep running.

    The backup may be of SQLite or of PostgreSQL. Mail that has been moved since teaches nothing.
    """
    with backup.unpacked(file) as source:
        # A running watcher sees the old records at once, and must not take later moves for drags.
        silence_all(source, files_new=True)
        with Database(settings) as database:
            if aside := backup.restore(database, source):
                click.echo(f"The damaged state is kept as {aside}.")
    with State.open(settings) as state:
        resync(state, mailbox_progress, files_new=True)
        click.echo(f"Restored {file} into {state.database.driver.name}.")
