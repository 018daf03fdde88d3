"""The text that a reader of an HTML part sees, and its links."""

import re
from itertools import islice

from turbohtml import Element, parse, unescape

from spamd.mail.hidden import remove_hidden

MAX_LINKS = 100
"""Links past this, in one part, are not read."""

_LONGEST_TARGET = 2000
_BLOCK = re.compile(r"<(?=/?+(?:p|br|div|t[dhr]|li|h[1-6r]|blockquote)\b)", re.IGNORECASE | re.ASCII)
_TAG = re.compile(r"<[^<>]*>")


class Link:
    __slots__ = ("_anchor", "target")

    def __init__(self, anchor: Element) -> None:
        self._anchor = anchor
        self.target = (anchor.attr("href") or "").strip()[:_LONGEST_TARGET]

    @property
    def text(self) -> str:
        return self._anchor.text.strip()


def read_html(source: str, most_tags: int) -> tuple[str, list[Link], int]:
    """The text, the links, and how many tags were parsed. Tags past `most_tags` are only stripped."""
    source, rest, tags = _BLOCK.sub(" <", source), "", source.count("<")
    if tags > most_tags:
        end = len(source) - len(source.split("<", most_tags + 1)[-1]) - 1
        source, rest, tags = source[:end], unescape(_TAG.sub("", source[end:])), most_tags
    # Clients show a message within a body of their own, where a frameset cannot take the text's place.
    root = parse("<body>" + source, positions=False)
    remove_hidden(root, len(source))
    anchors = islice(root.iter_elements(("a", "area")), MAX_LINKS)
    return root.text + rest, [link for link in map(Link, anchors) if link.target], tags
