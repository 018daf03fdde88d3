"""The text that a reader of an HTML part sees, and its links."""

import re
import threading
from itertools import islice

from lxml import etree

from spamd.mail.hidden import remove_hidden

MAX_LINKS = 100
"""Links past this, in one part, are not read."""

_BLOCK = re.compile(rb"<(?=/?(?:p|br|div|t[dhr]|li|h[1-6r]|blockquote)\b)", re.IGNORECASE)
_END = re.compile(rb"</(?:html|body)\b[^<>]*>", re.IGNORECASE)
_TAG = re.compile(rb"<[^<>]*>")
_own = threading.local()


class Link:
    __slots__ = ("_anchor", "target")

    def __init__(self, anchor: etree._Element) -> None:
        self._anchor = anchor
        self.target = anchor.get("href", "").strip()

    @property
    def text(self) -> str:
        return _text(self._anchor).strip()


def read_html(source: str) -> tuple[str, list[Link]]:
    if not hasattr(_own, "parser"):
        _own.parser = etree.HTMLParser(
            encoding="utf-8", huge_tree=True, remove_comments=True, remove_pis=True, collect_ids=False
        )
    # Clients show what follows the end of the document, and the parser would drop it.
    data = _BLOCK.sub(b" <", _END.sub(b"", source.encode(errors="replace")))
    root = etree.fromstring(data, _own.parser)
    if root is None:
        return "", []
    if _own.parser.error_log.filter_from_fatals():
        # Nested deeper than the parser will go. A client shows the text all the same.
        return _TAG.sub(b"", data).decode(), []
    remove_hidden(root)
    links = map(Link, islice(root.iter("a", "area"), MAX_LINKS))
    return _text(root), [link for link in links if link.target]


def _text(element: etree._Element) -> str:
    return etree.tostring(element, method="text", encoding="unicode", with_tail=False)
