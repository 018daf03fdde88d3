"""Users and their mailboxes, as `maildir` and `[[imap]]` name them. Every way in names users here.

A template with {user} names many users: that of `maildir`, or else a master login. Each single IMAP account
is a user too, named by its login.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from spamd.errors import SpamdError
from spamd.mail.printable import printable
from spamd.settings.imap import login_in
from spamd.settings.root import Settings

ONLY_USER = "default"
"""The user of a site that has one Maildir."""

_SAFE_NAME = re.compile(r"[^./@\x00-\x1f\x7f][^/@\x00-\x1f\x7f]{0,254}")


class Mailboxes:
    def __init__(self, template: str, logins: Sequence[str] = (), imap_only: bool = False) -> None:
        """With `imap_only`, the Maildir is no user's: it only takes what is delivered without a relay."""
        self.template = template
        self.is_tree = "{user}" in template
        """Whether each user has a Maildir."""
        if "{domain}" in template and not self.is_tree:
            raise SpamdError(f'setting "maildir" has {{domain}} but no {{user}}: {template}')
        if unknown := re.search(r"\{(?!user\}|domain\})[^}]*\}?", template):
            raise SpamdError(f'setting "maildir" has {unknown[0]}; it can have {{user}} and {{domain}}')
        self._pattern = next((it for it in (template, *logins) if "{user}" in it), "")
        self.accounts = [login.lower() for login in logins if "{user}" not in login]
        """The users who have an IMAP account of their own."""
        self.watches_maildir = bool(template) and not imap_only and len(self.accounts) == len(logins)
        """With a master login, `maildir` only names users, and perhaps takes their mail."""
        self._fallback = None if self._pattern or imap_only else ONLY_USER
        users = [*self.accounts, *filter(None, [self._fallback])]
        self.only_user = users[0] if len(users) == 1 and not self._pattern else None
        """The one user, unless there can be several."""

    @classmethod
    def of(cls, settings: Settings, watched: Sequence[str] = ()) -> Self:
        """Where the settings name no mail, `watched` stands in: the names of the stores that a daemon had."""
        maildir = settings.mail_template if settings.maildir else ""
        logins = [entry.login for entry in settings.imap]
        if not maildir and not logins:
            logins = [login for name in watched if (login := login_in(name))]
            maildir = next((name for name in watched if not login_in(name)), "")
        return cls(maildir or settings.mail_template, logins, imap_only=bool(logins) and not maildir)

    def user_for(self, address: str | None) -> str | None:
        """The user that an address or a name stands for; None if it can name nobody. It does no I/O."""
        if self.only_user:
            return self.only_user
        name = (address or "").lower()
        local, _, domain = name.partition("@")
        local, domain = local.strip('"').partition("+")[0], domain.rstrip(".")
        if self.accounts:
            for account in (name, f"{local}@{domain}", local):
                if account in self.accounts:
                    return account
        if not self._pattern:
            return self._fallback
        names = (local, domain) if "{domain}" in self._pattern else (local,)
        return "@".join(names) if all(map(_SAFE_NAME.fullmatch, names)) else None

    def path(self, user: str) -> Path:
        """The Maildir of a user that `user_for` named."""
        local, _, domain = user.partition("@")
        return Path(
            re.sub(r"\{(user|domain)\}", lambda f: local if f[1] == "user" else domain, self.template)
        )

    def __str__(self) -> str:
        return ", ".join(filter(None, [self._pattern, *self.accounts]))


def named_user(mailboxes: Mailboxes, name: str, exact: bool = False) -> str:
    """Any name means a single mailbox's user. What destroys asks for the `exact` one, in case of a typo."""
    user = mailboxes.user_for(name)
    if user is None:
        raise SpamdError(f'"{printable(name)}" names no user of {mailboxes}')
    if exact and user == mailboxes.user_for(None) and name.lower() != user:
        raise SpamdError(f'there is no user "{printable(name)}": a single mailbox has only "{user}"')
    return user
