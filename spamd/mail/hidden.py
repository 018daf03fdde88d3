"""HTML that a reader does not see: style sheets, preview padding, and filler that is meant for filters."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from itertools import islice

from lxml import etree

_NEAR_WHITE = r"(?:white|#?(?:f[a-f]){3}\b|#fff\b|rgb\(\s*25\d\s*,\s*25\d\s*,\s*25\d\s*\))"
_INVISIBLE = re.compile(
    r"display\s*:\s*none|visibility\s*:\s*hidden|(?<![-\w])(?:opacity|max-height)\s*:\s*0(?![.\d])"
    r"|(?<![-\w])color\s*:\s*transparent|(?:left|top|text-indent)\s*:\s*-\d{4}"
)
_TINY = re.compile(r"font-size\s*:\s*(?:0(?![.\d])|[01](?:\.\d+)?p[xt])")
_WHITE = re.compile(rf"(?<![-\w])color\s*:\s*{_NEAR_WHITE}")
_BACKDROP = re.compile(rf"background[-\w]*\s*:\s*+(?!{_NEAR_WHITE})")
_CONDITIONAL = re.compile(r"@media[^{@]*+\{(?:[^{}]*+\{[^{}]*+\})*+")
_SIMPLE_SELECTOR = re.compile(r"\s*\w*([.#][-\w]+)\s*")
_AS_STYLE = {"style": "", "color": "color:", "hidden": "display:none;"}
_NAMED = etree.XPath("/descendant::*[@class or @id]")
_LONGEST_STYLE = 1000
_FURTHEST = 50


class _Look(Enum):
    INVISIBLE = auto()
    TINY = auto()
    WHITE = auto()


def remove_hidden(root: etree._Element) -> None:
    sheet = " ".join(style.text or "" for style in root.iter("style"))
    etree.strip_elements(root, "style", "script", "title", "template", with_tail=False)
    # Which elements a sheet's backgrounds lie behind is not worked out, so with any, white text is shown.
    on_white = "background" not in sheet
    for element, look in list(_suspects(root, sheet)):
        if (
            look is _Look.INVISIBLE
            or (look is _Look.TINY and not _overridden(element, "font-size"))
            or (look is _Look.WHITE and on_white and not _has_backdrop(element) and not len(element))
        ):
            element.clear(keep_tail=True)


def _suspects(root: etree._Element, sheet: str) -> Iterator[tuple[etree._Element, _Look]]:
    for element in root.iter():
        for name in element.keys():  # noqa: SIM118 (an element is no dict, and iterates over its children)
            if name in _AS_STYLE and (look := _look(name, element.get(name, "")[:_LONGEST_STYLE])):
                yield element, look
    if hiding := _hiding_selectors(sheet):
        for element in _NAMED(root):
            names = ["#" + element.get("id", ""), *("." + name for name in element.get("class", "").split())]
            if not hiding.isdisjoint(names):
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


def _overridden(element: etree._Element, name: str) -> bool:
    """Layouts set a font size of 0 on a container, and a real one inside it."""
    inside = list(islice(element.iterdescendants(), _FURTHEST))
    return len(inside) == _FURTHEST or any(name in it.get("style", "") or it.get("class") for it in inside)


def _has_backdrop(element: etree._Element) -> bool:
    return any(
        holder.get("background")
        or _BACKDROP.search(
            f"{holder.get('style', '')[:_LONGEST_STYLE]};background:{holder.get('bgcolor', 'white')}".lower()
        )
        for holder in (element, *islice(element.iterancestors(), _FURTHEST))
    )
