"""The sweep: which unread messages follow a spam that their user has dragged to Junk."""

from collections.abc import Callable, Sequence

from spamd.campaigns.clusters import cluster
from spamd.filter.filter import Filter
from spamd.terms.document import Document
from spamd.terms.sketch import sketch


def is_suspect(filter: Filter, document: Document, user: str) -> bool:
    """Whether the filter now calls it spam. Senders whom the user reads are spared: phishing apes them."""
    return filter.judge(document, user).spam and not filter.reads_sender(document, user)


def followers(
    dragged: Document, unread: Sequence[Document], suspected: Callable[[Document], bool]
) -> list[int]:
    """The indexes of the suspected messages that are of the dragged one's campaign."""
    # A mailing list's header and footer make unrelated posts alike. RFC 2369 3.4 has the field.
    suspects = [n for n, it in enumerate(unread) if b"list-post" not in it.message.first and suspected(it)]
    campaigns = cluster([sketch(document.terms) for document in (dragged, *(unread[n] for n in suspects))])
    return [suspects[n - 1] for first, *others in campaigns if first == 0 for n in others]
