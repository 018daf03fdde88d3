"""The user whom an administrator names, in a command or a call of the API."""

from spamd.errors import SpamdError
from spamd.mail.printable import printable
from spamd.maildir.mailboxes import Mailboxes


def named_user(mailboxes: Mailboxes, name: str, exact: bool = False) -> str:
    """Any name means a single mailbox's user. What destroys asks for the `exact` one, in case of a typo."""
    user = mailboxes.user_for(name)
    if user is None:
        raise SpamdError(f'"{printable(name)}" names no user of {mailboxes.template}')
    if exact and not mailboxes.is_tree and name.lower() != user:
        raise SpamdError(f'there is no user "{printable(name)}": a single mailbox has only "{user}"')
    return user
