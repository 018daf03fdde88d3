"""Mending a verdict: teaching and moving its message, and allowing or blocking its sender.

Each function returns plain sentences on what it did, and waits for the database and the mail store.
"""

from spamd.errors import SpamdError
from spamd.mail import domains
from spamd.mail.message import Message
from spamd.state.messages import fetch_message, move_message
from spamd.state.state import State
from spamd.state.training import correct
from spamd.store.verdicts import VerdictRow
from spamd.tickets.finding import describe, look_up

_SIGNS_OF_FORGERY = {"DMARC_FAIL", "FORGED_OWN_DOMAIN"}


def relabel(state: State, id: str, user: str | None, spam: bool) -> list[str]:
    """Do what the user's own drag would: teach a correction, and put the message into Junk or the Inbox."""
    rows = look_up(state, id, user)
    whose = _only_user(state, rows, user)
    message = fetch(state, rows[0], whose)
    taught = correct(state, state.filter.read(message), whose, spam)
    what, folder = ("spam", "Junk") if spam else ("good mail", "the Inbox")
    said = f"Learned as {what} for {whose}." if taught else f"It was already learned as {what} for {whose}."
    try:
        moved = move_message(state, whose, rows[0].identity, spam)
    except SpamdError as error:
        return [said, f"It was not moved: {error}."]
    return [said, f"Moved to {folder}." if moved else f"It was already {'in' if spam else 'out of'} Junk."]


def list_sender(state: State, id: str, user: str | None, allow: bool, domain: bool, site: bool) -> list[str]:
    """Allow or block the sender, or their domain. One who is not proven is allowed only by this route."""
    rows = look_up(state, id, user)
    row = rows[0]
    if not row.sender:
        raise SpamdError(
            "this verdict has no sender kept; give the address to `spamd allow` or `spamd block`"
        )
    entry = domains.registered(domains.domain_of(row.sender)) if domain else row.sender
    whose = None if site else _only_user(state, rows, user)
    if not allow or row.proven:
        return [state.lists.add(entry, allow, whose)]
    if _SIGNS_OF_FORGERY.isdisjoint(row.reasons.split(",")):
        return [state.lists.add(entry, allow, whose, row.route)]
    return [state.lists.add(entry, allow, whose), "This message may be forged, so its route was not allowed."]


def fetch(state: State, row: VerdictRow, user: str | None) -> Message:
    """A verdict's message, from a user's mailbox, with what the checks found on that delivery."""
    raw = None if user is None else fetch_message(state, user, row.identity)
    if raw is None:
        raise SpamdError("the message is in no watched mailbox, and the history keeps no bodies")
    message = Message(raw)
    message.findings = row.findings or None
    return message


def _only_user(state: State, rows: list[VerdictRow], given: str | None) -> str:
    if given is not None:
        return given
    users = sorted(
        {
            name
            for it in describe(state.database, rows)
            for name in (it.user, *(o.user for o in it.outcomes))
            if name
        }
    )
    if len(users) != 1:
        choice = f"went to {', '.join(users[:10])}" if users else "names no user"
        raise SpamdError(f"this verdict {choice}; say for which user it is to be mended")
    return users[0]
