"""`spamd doctor`."""

import click
import msgspec

from spamd.cli.options import json_option, mailbox_progress, with_settings
from spamd.doctor.checks import examine
from spamd.errors import SpamdError
from spamd.mail.printable import printable
from spamd.settings.root import Settings


@click.command("doctor", short_help="Find what keeps the filter from working.")
@json_option
@with_settings
def command(settings: Settings, as_json: bool) -> None:
    """Find what keeps the filter from working, and say how to mend it.

    It changes nothing and sends no mail. The exit status is 1 if there is a problem.
    """
    findings = list(examine(settings, mailbox_progress))
    findings = [msgspec.structs.replace(f, text=printable(f.text), cure=printable(f.cure)) for f in findings]
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(findings)))
    else:
        for finding in findings:
            click.echo(f"{finding.level:<9}{finding.text}" + f"\n{'':<9}{finding.cure}" * bool(finding.cure))
    if problems := sum(finding.level == "problem" for finding in findings):
        raise SpamdError(f"{problems} problem{'s' * (problems > 1)} found")
