"""HTML that a reader does not see: style sheets, preview padding, and filler that is meant for filters."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from itertools import islice

from turbohtml import Element, Node

_NEAR_WHITE = r"(?:white|#?(?:f[a-f]){3}\b|#fff\b|rgb\(\s*25\d\s*,\s*25\d\s*,\s*25\d\s*\))"
_INVISIBLE = re.compile(
    r"display\s*:\s*none|visibility\s*:\s*hidden|(?<![-\w])(?:opacity|max-height)\s*:\s*0(?![.\d])"
    r"|(?<![-\w])color\s*:\s*transparent|(?:left|top|text-indent)\s*:\s*-\d{4}"
)
_TINY = re.compile(r"font-size\s*:\s*(?:0(?![.\d])|[01](?:\.\d+)?p[xt])")
_WHITE = re.compile(rf"(?<![-\w])color\s*:\s*{_NEAR_WHITE}")
_BACKDROP = re.compile(rf"background[-\w]*\s*:\s*+(?!{_NEAR_WHITE})")
_CONDITIONAL = re.compile(r"@media[^{@]*+\{(?>[^{}]*+\{[^{}]*+\})*+")
_SIMPLE_SELECTOR = re.compile(r"\s*\w*([.#][-\w]+)\s*")
_AS_STYLE = {"style": "", "color": "color:", "hidden": "display:none;"}
_LONGEST_STYLE = 1000
_FURTHEST = 50
_COST_OF_A_READ = 20


class _Look(Enum):
    INVISIBLE = auto()
    TINY = auto()
    WHITE = auto()


class _SpentError(Exception):
    pass


class _Attributes:
    """Reads attributes up to a total length. A parser repeats an unclosed tag in each later paragraph, so a
    short page can have a vast amount of them."""

    def __init__(self, room: int) -> None:
        self._room = room

    def of(self, element: Element, name: str) -> str:
        value = element.attr(name) or ""
        self._room -= len(value) + _COST_OF_A_READ
        if self._room < 0:
            raise _SpentError
        return value[:_LONGEST_STYLE]


def remove_hidden(root: Node, size: int) -> None:
    """The work is in proportion to `size`, the length of the page's source."""
    sheet = " ".join([style.text for style in root.select("style:not(style *)")])
    root.remove("style,script,title,template")
    attributes = _Attributes(10 * size + 10_000)
    # Which elements a sheet's backgrounds lie behind is not worked out, so with any, white text is shown.
    on_white = "background" not in sheet
    try:
        for element, look in _suspects(root, sheet, attributes):
            if (
                look is _Look.INVISIBLE
                or (look is _Look.TINY and not _resized_within(element, attributes))
                or (look is _Look.WHITE and on_white and _lies_on_white(element, attributes))
            ):
                element.extract()
    except _SpentError:
        return


def _suspects(root: Node, sheet: str, attributes: _Attributes) -> Iterator[tuple[Element, _Look]]:
    for name in _AS_STYLE:
        for element in root.select(f"[{name}]"):
            if look := _look(name, attributes.of(element, name)):
                yield element, look
    if sheet and (hiding := _hiding_selectors(sheet)):
        for element in root.select("[class],[id]"):
            classes = ["." + name for name in attributes.of(element, "class").split()]
            if not hiding.isdisjoint(["#" + attributes.of(element, "id"), *classes]):
                yield element, _Look.INVISIBLE


@lru_cache(maxsize=1024)
def _look(attribute: str, value: str) -> _Look | None:
    style = _AS_STYLE[attribute] + value.lower()
    if _INVISIBLE.search(style):
        return _Look.INVISIBLE
    return _Look.TINY if _TINY.search(style) else _Look.WHITE if _WHITE.search(style) else None


def _hiding_selectors(sheet: str) -> set[str]:
    """The classes and ids that a style sheet hides on every screen."""
    if "none" not in sheet and "hidden" not in sheet:
        return set()
    rules = (rule.rpartition("{") for rule in _CONDITIONAL.sub("", sheet).split("}"))
    return {
        simple[1]
        for selectors, _, style in rules
        if ("none" in style or "hidden" in style)
        and _look("style", style[:_LONGEST_STYLE]) is _Look.INVISIBLE
        for selector in selectors.split(",")
        if (simple := _SIMPLE_SELECTOR.fullmatch(selector[-100:]))
    }


def _resized_within(element: Element, attributes: _Attributes) -> bool:
    """Layouts set a font size of 0 on a container, and a real one inside it."""
    inside = list(islice(element.iter_elements(), _FURTHEST))
    return len(inside) == _FURTHEST or any(
        "font-size" in attributes.of(it, "style") or attributes.of(it, "class") for it in inside
    )


def _lies_on_white(element: Element, attributes: _Attributes) -> bool:
    """Whether it holds only text, with no backdrop behind it."""
    if element.find():
        return False
    for holder in (element, *islice(element.ancestors, _FURTHEST)):
        if isinstance(holder, Element):
            style, colour = attributes.of(holder, "style"), attributes.of(holder, "bgcolor") or "white"
            if attributes.of(holder, "background") or _BACKDROP.search(
                f"{style};background:{colour}".lower()
            ):
                return False
    return True
