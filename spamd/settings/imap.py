"""The `[[imap]]` tables."""

import ipaddress
import re
from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple
from urllib.parse import urlsplit

from msgspec import Meta

from spamd.errors import SpamdError
from spamd.settings.tables import Table


class ImapServer(NamedTuple):
    host: str
    port: int
    security: Literal["tls", "starttls", "none"]


class Imap(Table, frozen=True):
    """Mail that is watched by IMAP. Write one [[imap]] table for each account, or one for a whole server. A
    change needs a restart."""

    url: Annotated[
        str,
        Meta(
            description="imaps://HOST or imap://HOST, perhaps with :PORT. imap:// requires STARTTLS, except "
            "on loopback.",
            examples=["imaps://imap.example.org"],
        ),
    ] = ""
    login: Annotated[
        str,
        Meta(
            description="The account's login. For a whole server it is a template with {user} and perhaps "
            '{domain}, such as Dovecot\'s master login "{user}@{domain}*spamd".',
            examples=["ada@example.org"],
        ),
    ] = ""
    password_file: Annotated[
        str,
        Meta(
            description="A file whose first line is the password. It is read at each login.",
            examples=["/etc/spamd-3lm/ada.password"],
        ),
    ] = ""
    password_command: Annotated[
        str,
        Meta(
            description="In place of the file, a shell command that prints the password or the token.",
            examples=["pass show mail/ada"],
        ),
    ] = ""
    auth: Annotated[
        Literal["password", "xoauth2"],
        Meta(description='With "xoauth2", the file or the command gives an OAuth 2 access token.'),
    ] = "password"
    admin: Annotated[
        str,
        Meta(
            description="For a server that lets an administrator act as any user, as Cyrus does: the name to "
            'which the password belongs. "login" then names only the user.',
            examples=["cyrus"],
        ),
    ] = ""
    users: Annotated[
        tuple[str, ...],
        Meta(
            description="For a whole server: users to watch, besides those whose mail has been judged.",
            examples=[["ada@example.org", "bob@example.org"]],
        ),
    ] = ()
    ca_file: Annotated[
        str,
        Meta(
            description="The PEM certificates to trust for this server. Unset, the system's are trusted.",
            examples=["/etc/spamd-3lm/ca.pem"],
        ),
    ] = ""
    connections: Annotated[
        int,
        Meta(
            ge=1,
            le=5000,
            description="The most connections that are open at once. One account needs no more than three. "
            "Where a server has more users than this, those with recent mail are followed closely, and the "
            "others are looked at in turn.",
        ),
    ] = 50
    poll_seconds: Annotated[
        float,
        Meta(
            gt=0,
            le=3600,
            description="The pause between two looks at the Inbox and Junk, on a server that offers neither "
            "NOTIFY nor IDLE.",
        ),
    ] = 1.0
    timeout_seconds: Annotated[
        float, Meta(gt=0, le=600, description="How long the server or the password command may stay silent.")
    ] = 30.0

    def __post_init__(self) -> None:
        imap_server(self.url)
        if not self.login.strip() or not (self.login + self.admin).isprintable():
            raise SpamdError('setting "imap.login" is needed, and is one line of text')
        if unknown := re.search(r"\{(?!user\}|domain\})[^}]*\}?", self.login):
            raise SpamdError(f'setting "imap.login" has {unknown[0]}; it can have {{user}} and {{domain}}')
        if bool(self.password_file) == bool(self.password_command):
            raise SpamdError(f'[[imap]] for {self.login} needs either "password_file" or "password_command"')
        if not self.is_master and (self.users or "{domain}" in self.login):
            raise SpamdError('[[imap]] for a whole server needs {user} in its "login"')
        if self.admin and self.auth != "password":
            raise SpamdError('setting "imap.admin" needs auth = "password"')
        for user in self.users if "{domain}" in self.login else ():
            if "@" not in user:
                raise SpamdError(f'setting "imap.users" has "{user}", and the login needs its domain too')

    @property
    def is_master(self) -> bool:
        """Whether it serves all users of a server."""
        return "{user}" in self.login

    @property
    def name(self) -> str:
        """What logs and reports call it."""
        return f"{self.login} at {self.url.strip()}"

    def login_for(self, user: str) -> str:
        local, _, domain = user.partition("@")
        return re.sub(r"\{(user|domain)\}", lambda field: local if field[1] == "user" else domain, self.login)


def login_in(name: str) -> str:
    """The login in an entry's `name`, or "" if this is no such name."""
    return found[1] if (found := re.fullmatch(r"(.+) at imaps?://\S+", name, re.IGNORECASE)) else ""


def check_together(entries: Sequence[Imap], maildir: str) -> None:
    """Each mailbox must have one user's name, and each name one mailbox."""
    masters = [entry.login for entry in entries if entry.is_master]
    if len(masters) > 1:
        raise SpamdError('only one [[imap]] can have {user} in its "login"; {domain} covers several domains')
    fields = [(field in maildir, field in login) for login in masters for field in ("{user}", "{domain}")]
    if maildir and any(here != there for here, there in fields):
        raise SpamdError(
            'settings "maildir" and "imap.login" must name users alike: both with {user}, and both or '
            'neither with {domain}. With a master login, "maildir" can be left out'
        )
    if len({entry.login.lower() for entry in entries}) < len(entries):
        raise SpamdError('two [[imap]] tables have the same "login", which names the user')


def imap_server(url: str) -> ImapServer:
    """What the `url` setting names."""
    try:
        parts = urlsplit(url.strip())
        bare = "@" not in url and not (parts.path.strip("/") or parts.query)
        if bare and parts.hostname and parts.scheme == "imaps":
            return ImapServer(parts.hostname, parts.port or 993, "tls")
        if bare and parts.hostname and parts.scheme == "imap":
            return ImapServer(
                parts.hostname, parts.port or 143, "none" if _is_loopback(parts.hostname) else "starttls"
            )
    except ValueError:
        pass
    # The value is not shown, since it may hold a password.
    raise SpamdError(
        'setting "imap.url" is imaps://HOST or imap://HOST, perhaps with :PORT, and with no login or folder'
    )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
