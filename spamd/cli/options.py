"""The options that commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from spamd.settings.loading import load

config_option = click.option(
    "--config", type=click.Path(path_type=Path), metavar="FILE", help="The settings file."
)
state_option = click.option("--state", metavar="DIR", help="The folder for the state.")
user_option = click.option("--user", metavar="USER", help="Act for this user: a name or an address.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def with_settings(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command `--config` and `--state`, and pass it the settings as its first argument."""

    @config_option
    @state_option
    @functools.wraps(command)
    def run(config: Path | None, state: str | None, **options: Any) -> Any:
        return command(load(config, {"state": state}), **options)

    return run
