"""The text, links and images of an SVG part."""

import re
from itertools import islice

from bs4 import BeautifulSoup, Tag
from bs4.builder import TreeBuilder
from turbohtml import TokenType, tokenize

from spamd.mail.html import LONGEST_LABEL, LONGEST_TARGET, MAX_LINKS

_DEEPEST = 50
_CDATA = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)", re.DOTALL)
_NEVER_SHOWN = ["script", "style", "metadata", "title", "desc"]
_LINES = ("text", "p", "div", "br")
_ATTRIBUTES = ("href", "xlink:href", "src")


class _Builder(TreeBuilder):
    """Fills a soup up to a limit. The standard library's parser takes quadratic time on unclosed tags."""

    def __init__(self, most_tags: int) -> None:
        super().__init__()
        self._most_tokens = most_tags + 1

    def feed(self, markup: str | bytes) -> None:
        soup = self.soup
        assert soup is not None and isinstance(markup, str)
        for token in islice(tokenize(markup), self._most_tokens):
            name = (token.tag or "").rpartition(":")[2]
            if token.type is TokenType.TEXT:
                soup.handle_data(token.data or "")
            elif token.type is TokenType.START_TAG and len(soup.tagStack) < _DEEPEST:
                if name in _LINES or token.attr("y") or token.attr("dy"):
                    soup.handle_data(" ")
                given = {it: value for it in _ATTRIBUTES if (value := token.attr(it))}
                soup.handle_starttag(name, None, None, given)
            if token.type is TokenType.END_TAG or token.self_closing:
                soup.handle_endtag(name)


def read_svg(source: str, most_tags: int) -> tuple[str, list[tuple[str, str]], list[str], dict[str, int]]:
    soup = BeautifulSoup(
        _CDATA.sub(lambda found: found[1].replace("<", "&lt;"), source), builder=_Builder(most_tags)
    )
    for element in soup.find_all(_NEVER_SHOWN):
        element.clear()
    links = [
        (target, anchor.get_text().strip()[:LONGEST_LABEL])
        for anchor in soup.find_all("a", limit=MAX_LINKS)
        if (target := _target(anchor))
    ]
    images = map(_target, soup.find_all(["image", "img"], limit=MAX_LINKS))
    return soup.get_text(), links, [it for it in images if it.lower().startswith(("http", "//"))], {}


def _target(element: Tag) -> str:
    return str(next(iter(element.attrs.values()), "")).strip()[:LONGEST_TARGET]
