"""`spamd backup`."""

from pathlib import Path

import click
from tqdm import tqdm

from spamd.cli.options import with_settings
from spamd.errors import SpamdError
from spamd.settings.root import Settings
from spamd.store import backup
from spamd.store.database import Database


@click.command("backup")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@with_settings
def command(settings: Settings, file: Path) -> None:
    """Write the whole state to one file. The daemon may keep running."""
    target = file.resolve()
    # SQLite's own files come and go, and can be empty.
    beside_state = target.parent == settings.state_folder.resolve() and target.name.startswith("state.db")
    if beside_state or not backup.may_replace(target):
        raise SpamdError(f"{file} is no earlier backup, and is not replaced; name a file of its own")
    with Database(settings) as database:
        database.require()
        with tqdm(desc="Backing up", unit="B", unit_scale=True, leave=False, disable=None) as bar:
            try:
                backup.write(database, target, bar.update)
            except OSError as error:
                raise SpamdError(f"cannot write {file}: {error.strerror}") from error
    click.echo(f"Wrote {file} ({target.stat().st_size / 1e6:,.1f} MB).")
