"""The text that a reader of an HTML part sees, and its links."""

import re
import threading
from typing import NamedTuple

from lxml import etree

MAX_LINKS = 200
"""Links past this, in one part, are not read."""

_HIDING = re.compile(
    r"display\s*:\s*none|visibility\s*:\s*hidden|(?<![-\w])(?:opacity|max-height)\s*:\s*0(?![.\d])"
    r"|(?<![-\w])color\s*:\s*transparent"
)
_TINY = re.compile(r"font-size\s*:\s*(?:0(?![.\d])|[01](?:\.\d+)?p[xt])")
_MAY_HIDE = ("none", "hidden", "opacity", "max-height", "transparent", "font-size")
_UNSEEN = ("style", "script", "title", "template")
_BLOCKS = ("p", "div", "br", "td", "th", "li", "h1", "h2", "h3", "h4", "h5", "h6", "hr", "blockquote")
_STYLED = etree.XPath("//*[@style or @hidden]")
_own = threading.local()


class Link(NamedTuple):
    target: str
    text: str


def read_html(source: str) -> tuple[str, list[Link]]:
    if not hasattr(_own, "parser"):
        _own.parser = etree.HTMLParser(
            encoding="utf-8", huge_tree=True, remove_comments=True, remove_pis=True
        )
    root = etree.fromstring(source.encode(errors="replace"), _own.parser)
    if root is None:
        return "", []
    etree.strip_elements(root, *_UNSEEN, with_tail=False)
    for element in _STYLED(root):
        if _is_hidden(element):
            element.clear(keep_tail=True)
    for element in root.iter(*_BLOCKS):
        element.text = " " + (element.text or "")
    links = [
        Link(target.strip(), _text(anchor).strip())
        for anchor, _ in zip(root.iter("a", "area"), range(MAX_LINKS), strict=False)
        if (target := anchor.get("href"))
    ]
    return _text(root), links


def _text(element: etree._Element) -> str:
    return etree.tostring(element, method="text", encoding="unicode", with_tail=False)


def _is_hidden(element: etree._Element) -> bool:
    style = element.get("style", "").lower()
    if element.get("hidden") is not None or _HIDING.search(style):
        return True
    # Layouts set a size of 0 on a container and a real one inside it.
    return bool(_TINY.search(style)) and not len(element)
