"""The sweep: which unread messages follow a spam that their user has dragged to Junk."""

from collections.abc import Callable, Sequence

from spamd.campaigns.clusters import cluster
from spamd.filter.document import Document
from spamd.terms.sketch import sketch


def followers(
    dragged: Document, unread: Sequence[Document], is_spam: Callable[[Document], bool]
) -> list[int]:
    """The indexes of the messages of the dragged one's campaign that the filter now calls spam."""
    suspects = [n for n, document in enumerate(unread) if is_spam(document)]
    campaigns = cluster([sketch(document.terms) for document in (dragged, *(unread[n] for n in suspects))])
    return [suspects[n - 1] for first, *others in campaigns if first == 0 for n in others]
