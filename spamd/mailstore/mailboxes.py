"""Users and their mailboxes, as the `maildir` setting names them. Every way in names users here."""

import re
from pathlib import Path

from spamd.errors import SpamdError
from spamd.mail.printable import printable

ONLY_USER = "default"
"""The user of a site that has one mailbox."""

_SAFE_NAME = re.compile(r"[^./@\x00-\x1f\x7f][^/@\x00-\x1f\x7f]{0,254}")


class Mailboxes:
    def __init__(self, template: str) -> None:
        self.template = template
        self.is_tree = "{user}" in template
        self._has_domain = "{domain}" in template
        if self._has_domain and not self.is_tree:
            raise SpamdError(f'setting "maildir" has {{domain}} but no {{user}}: {template}')
        if unknown := re.search(r"\{(?!user\}|domain\})[^}]*\}?", template):
            raise SpamdError(f'setting "maildir" has {unknown[0]}; it can have {{user}} and {{domain}}')

    def user_for(self, address: str | None) -> str | None:
        """The user that an address or a name stands for; None if it can name nobody. It does no I/O."""
        if not self.is_tree:
            return ONLY_USER
        local, _, domain = (address or "").lower().partition("@")
        local = local.strip('"').partition("+")[0]
        names = (local, domain.rstrip(".")) if self._has_domain else (local,)
        return "@".join(names) if all(map(_SAFE_NAME.fullmatch, names)) else None

    def path(self, user: str) -> Path:
        """The Maildir of a user that `user_for` named."""
        local, _, domain = user.partition("@")
        return Path(
            re.sub(r"\{(user|domain)\}", lambda f: local if f[1] == "user" else domain, self.template)
        )


def named_user(mailboxes: Mailboxes, name: str, exact: bool = False) -> str:
    """Any name means a single mailbox's user. What destroys asks for the `exact` one, in case of a typo."""
    user = mailboxes.user_for(name)
    if user is None:
        raise SpamdError(f'"{printable(name)}" names no user of {mailboxes.template}')
    if exact and not mailboxes.is_tree and name.lower() != user:
        raise SpamdError(f'there is no user "{printable(name)}": a single mailbox has only "{user}"')
    return user
