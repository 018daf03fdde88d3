"""What a daemon that was started by hand prints, so that it can be tried at once."""

import shlex
from collections.abc import Iterator

from msgspec.structs import replace

from spamd.state.state import State


def welcome(state: State, addresses: dict[str, str]) -> Iterator[str]:
    settings, mailboxes = state.settings, state.scanner.mailboxes
    host, _, port = addresses.get("smtp", "").rpartition(":")
    if host and settings.delivers_locally:
        recipient = "USER@DOMAIN" if mailboxes.is_tree else "you@example.org"
        maildir = shlex.quote(str(mailboxes.path(recipient)))
        message = "Subject: You have won\\n\\nClaim your cash prize now. This free offer ends at midnight."
        yield f"Mail is delivered into {maildir}. Send a message:"
        yield (
            f"  python3 -c \"import smtplib; smtplib.SMTP('{host.strip('[]')}', {port})"
            f".sendmail('prize@example.net', '{recipient}', '{message}')\""
        )
        yield "Drag it to Junk, as a mail client would:"
        yield f"  mv {maildir}/new/* {maildir}/.Junk/cur/"
        yield "Send it again, and it goes to Junk by itself."
    if "web" in addresses and state.ready:
        from spamd.web.access import link

        yield f"The web page: {link(state.scanner.key, replace(settings, web=addresses['web']))}"
