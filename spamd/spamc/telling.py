"""TELL: a user says outright what a message is, or takes that back. This waits for the database."""

from spamd.lesson import SITE
from spamd.mail.message import Message
from spamd.network.conversation import ProtocolError
from spamd.state.state import State
from spamd.state.training import correct
from spamd.state.undo import forget_messages
from spamd.store import journal


def tell(state: State, headers: dict[str, str], raw: bytes) -> bytes:
    """The header lines that say what was done. "remote" asks for a report to others, which we never send."""
    learn, forget = ("local" in headers.get(name, "").lower() for name in ("set", "remove"))
    label = headers.get("message-class", "").lower()
    if learn and (forget or label not in ("spam", "ham")):
        raise ProtocolError("Set: local needs a Message-class of spam or ham, and no Remove: local")
    user = state.scanner.mailboxes.user_for(headers.get("user")) or SITE
    document = state.filter.read(Message(raw))
    if learn and correct(state, document, user, label == "spam"):
        return b"DidSet: local\r\n"
    # Forgetting replays the journal, which is too dear to do for a message that taught nothing.
    if forget and journal.find(state.database, user, identity=document.identity):
        forget_messages(state, [document.identity], user)
        return b"DidRemove: local\r\n"
    return b""
