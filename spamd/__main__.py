"""`python -m spamd` is the `spamd` command."""

from spamd.cli.main import main

main()
