"""The sweep: which unread messages follow a spam that their user has dragged to Junk."""

from collections.abc import Mapping
from typing import TypeVar

from spamd.campaigns.clusters import cluster
from spamd.filter.filter import Filter
from spamd.terms.document import Document
from spamd.terms.sketch import sketch

T = TypeVar("T")


def is_suspect(filter: Filter, document: Document, user: str) -> bool:
    """Whether the filter now calls it spam. Senders whom the user reads are spared: phishing apes them."""
    # A mailing list's header and footer make unrelated posts alike. RFC 2369 3.4 has the field.
    posted = b"list-post" in document.message.first
    return not posted and filter.judge(document, user).spam and not filter.reads_sender(document, user)


def followers(dragged: Document, suspects: Mapping[T, Document]) -> list[T]:
    """The keys of those that are of the dragged one's campaign."""
    campaigns, keys = cluster([sketch(it.terms) for it in (dragged, *suspects.values())]), list(suspects)
    return [keys[n - 1] for first, *others in campaigns if first == 0 for n in others]
