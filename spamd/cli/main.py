"""The `spamd` command. `spamd NAME` runs `command` in the module of that name, and imports no other."""

import gc
import importlib
import os
import sys

import click

from spamd import __version__
from spamd.errors import SpamdError
from spamd.settings.loading import nearest

COMMANDS = (
    *("setup", "run", "train", "classify", "filter", "explain", "evaluate", "campaigns"),
    *("history", "mend", "allow", "block"),
    *("status", "doctor", "undo", "forget", "rename", "resync", "backup", "restore"),
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in COMMANDS:
            raise click.UsageError(f'there is no command "{cmd_name}"{nearest(cmd_name, COMMANDS)}')
        command: click.Command = importlib.import_module(f"spamd.cli.{cmd_name}").command
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="spamd %(version)s")
def spamd() -> None:
    """A spam filter that users train by dragging mail between Junk and Inbox."""


def main() -> None:
    """Run a command. Whatever goes wrong is told in one line, with a status other than 0."""
    # Our vectors are too short to gain from BLAS threads, which cost start-up time and spin while idle.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(20_000)  # We make next to no cycles, so the default of 700 only wastes time.
    try:
        sys.exit(spamd.main(prog_name="spamd", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except click.Abort:
        _fail("interrupted", 130)
    except SpamdError as error:
        _fail(str(error), 1)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    finally:
        gc.freeze()  # Python would search all that was imported for cycles, several times, before it ends.


def _fail(reason: str, status: int) -> None:
    click.echo("spamd: " + " ".join(reason.split()), err=True)
    sys.exit(status)
