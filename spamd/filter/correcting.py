"""A correction that is said outright, by a client of the API or of spamc, and not by a drag."""

from spamd.filter.document import Document
from spamd.filter.state import State
from spamd.lesson import Kind
from spamd.mail.digests import digest
from spamd.store import lessons


def correct(state: State, document: Document, user: str, spam: bool) -> bool:
    """Whether this taught anything: saying the same again does not, but the last word stands."""
    identity = document.identity
    said = lessons.last_labels(state.database, [identity]).get((identity, user))
    if said and said.kind is Kind.CORRECTION and said.spam == spam:
        return False
    last = lessons.last_numbers(state.database, [identity]).get(identity, 0)
    key = digest(b"tell", user.encode(), identity, b"%d %d" % (spam, last))
    return bool(state.filter.teach(state.filter.lesson(document, user, Kind.CORRECTION, spam, key)))
