"""The set-up for one account at a provider. Nothing is asked of the network."""

import os
import shlex
from collections.abc import Callable
from urllib.parse import unquote, urlsplit

from spamd.errors import SpamdError
from spamd.settings.imap import Imap
from spamd.setup.script import Script

_HOSTS = {
    **dict.fromkeys(("gmail.com", "googlemail.com"), "imap.gmail.com"),
    **dict.fromkeys(("outlook.com", "hotmail.com", "live.com"), "outlook.office365.com"),
    **dict.fromkeys(("icloud.com", "me.com", "mac.com"), "imap.mail.me.com"),
    "yahoo.com": "imap.mail.yahoo.com",
    "gmx.de": "imap.gmx.net",
}
"""Where the server is not imap.DOMAIN."""
_RESULTS = {"imap.gmail.com": "mx.google.com"}
"""The name in a provider's Authentication-Results fields."""


def write_account(script: Script, address: str, login: str, ask: Callable[[str], str]) -> None:
    """`address` is a mail address, a host or a URL. `ask` gets the password, or "" if nobody can be asked."""
    address = address.strip()
    try:
        parts = urlsplit(address if "://" in address else f"imaps://{address}")
    except ValueError:
        raise SpamdError("ADDRESS is a mail address, or a URL such as imaps://imap.example.org") from None
    if parts.password is not None:
        raise SpamdError("leave the password out of the address: it belongs in a file")
    host = parts.netloc.rpartition("@")[2]
    if "://" not in address and address.count("@") == 1:
        host, login = _HOSTS.get(host.lower(), f"imap.{host}"), login or address
        script.say(f'The server is guessed from the address. If it is not {host}, correct "url".')
    if not (login := login or unquote(parts.username or "")):
        raise SpamdError("name the account too: --login ada@example.org")
    password = script.config.with_name("imap.password")
    table = {"url": f"{parts.scheme}://{host}", "login": login, "password_file": str(password)}
    entry = Imap(table["url"], login, str(password))
    checked = {"[plugins.authentication]": {"hosts": [_RESULTS[host]]}} if host in _RESULTS else {}
    script.settings({}, {"[[imap]]": table, **checked})
    if script.write and not password.exists() and (secret := ask(f"The password for {entry.name}")):
        with open(password, "x", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            print(secret, file=file)
    if not password.exists():
        script.say(
            "Put the password into a file that only you can read. Many providers want an app password here, "
            "and Microsoft a token: see docs/setup-imap.md."
        )
        script.run("install", "-m", "600", "/dev/null", password)
        script.shell(f"${{EDITOR:-vi}} {shlex.quote(str(password))}")
    script.say("Try the login, and start. It learns from your Junk folder and the mail that you have read.")
    script.run("spamd", "doctor", "--config", script.config)
    script.run("spamd", "run", "--config", script.config)
