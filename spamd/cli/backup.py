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
    if (target.exists() and not target.is_file()) or target == (settings.state_folder / "state.db").resolve():
        raise SpamdError(f"{file} cannot be replaced by a backup; name a file of its own")
    with Database(settings) as database:
        # An empty backup, made with the wrong settings, must not replace a good one.
        if not database.exists:
            raise SpamdError(f"there is no state in {database.driver.name} to back up")
        with tqdm(desc="Backing up", unit="B", unit_scale=True, leave=False, disable=None) as bar:
            try:
                backup.write(database, target, bar.update)
            except OSError as error:
                raise SpamdError(f"cannot write {file}: {error.strerror}") from error
    click.echo(f"Wrote {file} ({target.stat().st_size / 1e6:,.1f} MB).")
