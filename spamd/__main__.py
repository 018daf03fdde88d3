"""The entry point of the `spamd` command, and of `python -m spamd`."""

import sys


def main() -> None:
    # A running daemon answers `spamd filter` in less time than the other commands' imports take.
    if sys.argv[1:2] == ["filter"]:
        from spamd.cli.handoff import hand_off

        if hand_off(sys.argv[2:]):
            return
    from spamd.cli import main as commands

    commands.main()


if __name__ == "__main__":
    main()
