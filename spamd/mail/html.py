"""The text that a reader of an HTML part sees, and its links."""

import re
import threading
from itertools import islice
from typing import NamedTuple

from lxml import etree

from spamd.mail.hidden import remove_hidden

MAX_LINKS = 100
"""Links past this, in one part, are not read."""

_BLOCK = re.compile(rb"<(?=/?(?:p|br|div|t[dhr]|li|h[1-6r]|blockquote)\b)", re.IGNORECASE)
_END = re.compile(rb"</(?:html|body)\b[^<>]*>", re.IGNORECASE)
_TAG = re.compile(rb"<[^<>]*>")
_own = threading.local()


class Link(NamedTuple):
    target: str
    text: str


def read_html(source: str) -> tuple[str, list[Link]]:
    if not hasattr(_own, "parser"):
        _own.parser = etree.HTMLParser(
            encoding="utf-8", huge_tree=True, remove_comments=True, remove_pis=True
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
    links = [
        Link(target.strip(), _text(anchor).strip())
        for anchor in islice(root.iter("a", "area"), MAX_LINKS)
        if (target := anchor.get("href"))
    ]
    return _text(root), links


def _text(element: etree._Element) -> str:
    return etree.tostring(element, method="text", encoding="unicode", with_tail=False)
