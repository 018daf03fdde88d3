"""HTML that a reader does not see: style sheets, preview padding, and filler that is meant for filters.

Styles are worked out only within elements that may hide something. Where that is in doubt, text is shown.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from operator import methodcaller

from turbohtml import Element, Node, Text

from spamd.mail.css import (
    CLEAR,
    LEGIBLE_PIXELS,
    LINK_BLUE,
    LONGEST_STYLE,
    UNDISPLAYED,
    Colour,
    Sheet,
    Style,
    StyleRule,
    is_near,
    read_sheet,
    read_style,
)

_Look = tuple[Colour | None, Colour | None, float, bool]
"""What text inherits: its ink, the paper behind it, its size, and whether it is invisible."""

_WHITE, _BLACK = (255, 255, 255), (0, 0, 0)
_MOST_PAPERS = 30
_GROWING = ("html", "body", "table", "tbody", "tr", "td", "th")
"""These are as large as what they hold, whatever size they are given."""
_RESIZED = ("h1", "h2", "h3", "h4", "h5", "h6", "button", "select", "textarea")
_BY_TAG: dict[str, Style] = {"a": {"ink": LINK_BLUE}} | {tag: {"size": (16.0, 0.0)} for tag in _RESIZED}
_NO_STYLE: Style = {}
_NEVER_SHOWN = ("style", "script", "title", "template")
_PRESENTING = "font[color],font[size],body[text],[bgcolor],[background],[hidden]"
_MOST_STEPS = 100_000
_CHARACTERS_A_STEP = 300


class _SpentError(Exception):
    pass


def remove_hidden(root: Node) -> dict[str, int]:
    """Returns how many characters were hidden by each means."""
    sheet = ""
    for element in list(root.iter_elements(_NEVER_SHOWN)):
        if element.tag == "style" and not element.find("style"):
            sheet += element.text
        element.extract()
    hidden: dict[str, int] = {}
    with suppress(_SpentError):
        for node, means in _Cascade(root, read_sheet(sheet)).hidden_nodes():
            if characters := len("".join(node.text.split())):
                hidden[means] = hidden.get(means, 0) + characters
            node.extract()
    return hidden


class _Cascade:
    """Counts its steps. A parser repeats an unclosed tag in each later paragraph, so a short page can have a
    vast number of elements and attributes."""

    def __init__(self, root: Node, sheet: Sheet) -> None:
        self._root, self._sheet = root, sheet
        self._steps = _MOST_STEPS
        self._looks: dict[Node | None, _Look] = {root: (_BLACK, _WHITE, 16.0, False)}
        self._invisible = False
        self._inline: dict[Node, Style] = {}
        self._presented: dict[Node, Style] = {}
        """What attributes such as bgcolor declare."""
        self._named: dict[Node, list[StyleRule]] = {}
        """The rules that name an element's class or its id."""
        self._groups: list[tuple[Style, Iterable[Element]]] = []
        """Each style, with the elements that it may apply to."""
        for declared, elements in self._grouped(root.select(_PRESENTING), _presentation):
            self._add(self._presented, read_style(declared), elements)
        for declared, elements in self._grouped(root.select("[style]"), methodcaller("attr", "style")):
            self._add(self._inline, read_style(declared), elements)
        for name, mark in (("class", "."), ("id", "#")):
            having = root.select(f"[{name}]") if mark in sheet.marks else []
            for value, elements in self._grouped(having, methodcaller("attr", name)):
                if rules := [rule for it in set(value.split()) for rule in sheet.rules.get(mark + it, ())]:
                    self._step(len(rules) + len(elements) * (1 + len(rules) // 100))
                    self._groups += [(rule.style, elements) for rule in rules]
                    for element in elements:
                        self._named[element] = self._named.get(element, []) + rules
        for key in sheet.tags:
            self._groups += [
                (it.style, root.iter_elements(key.strip("*") or None)) for it in sheet.rules[key]
            ]

    def hidden_nodes(self) -> Iterator[tuple[Node, str]]:
        """Each with the means that hides it. It may be taken out of the tree at once."""
        boxes, faint = self._suspects()
        if not boxes and not faint:
            return
        in_order = list(filter((boxes | faint).__contains__, self._root.iter_elements()))
        for element in filter(boxes.__contains__, in_order):
            if _is_undisplayed(element.tag, self._style(element)):
                within = list(element.iter_elements(include_self=True))
                boxes.difference_update(within)
                faint.difference_update(within)
                yield element, "undisplayed"
        for element in filter(faint.__contains__, in_order):
            nodes = list(element.descendants)
            faint.difference_update(nodes)
            for text in [node for node in nodes if type(node) is Text and not node.data.isspace()]:
                if means := _means(*self._look(text.parent)):
                    yield text, means
            if self._invisible:
                images = list(element.iter_elements("img", True))
                yield from ((it, "undisplayed") for it in images if self._look(it)[3])

    def _add(self, styles: dict[Node, Style], style: Style, elements: list[Element]) -> None:
        if style:
            self._groups.append((style, elements))
            styles |= dict.fromkeys(elements, style)

    def _grouped(
        self, elements: list[Element], value_of: Callable[[Element], str | None]
    ) -> Iterable[tuple[str, list[Element]]]:
        groups: dict[str, list[Element]] = defaultdict(list)
        self._step(len(elements))
        for element in elements:
            if len(value := value_of(element) or "") > _CHARACTERS_A_STEP:
                self._step(3 * len(value) // _CHARACTERS_A_STEP)
                value = value[:LONGEST_STYLE]
            groups[value].append(element)
        return groups.items()

    def _suspects(self) -> tuple[set[Node], set[Node]]:
        """The elements whose own style may hide them whole, and those whose style may hide text."""
        papers = {_WHITE, *[style["on"] for style, _ in self._groups if "on" in style]}
        inks = {style["in"] for style, _ in self._groups if "in" in style}
        faint_inks = {ink for ink in inks if len(papers) > _MOST_PAPERS or is_near(ink, papers)}
        boxes: set[Node] = set()
        faint: set[Node] = set()
        for style, elements in self._groups:
            fades = "fades" in style or style.get("in") in faint_inks
            if fades or "removes" in style:
                self._step(len(elements := list(elements)) // 10)
                boxes.update(elements if "removes" in style else ())
                faint.update(elements if fades else ())
                self._invisible |= bool(style.get("invisible") or style.get("invisible!"))
        return boxes, faint

    def _look(self, node: Node | None) -> _Look:
        unknown = []
        while (look := self._looks.get(node)) is None:
            assert isinstance(node, Element)
            unknown.append(node)
            node = node.parent
        self._step(3 * len(unknown))
        for element in reversed(unknown):
            if style := self._style(element):
                ink, paper = style.get("ink", "inherit"), style.get("paper", CLEAR)
                pixels, factor = style.get("size", (0.0, 1.0))
                look = (
                    look[0] if ink == "inherit" else ink,
                    look[1] if paper == CLEAR else paper,
                    pixels + factor * look[2],
                    style.get("invisible", look[3]),
                )
            self._looks[element] = look
        return look

    def _style(self, element: Element) -> Style:
        """The element's declarations, of which the later and the important win."""
        tag = element.tag
        style = _BY_TAG.get(tag, _NO_STYLE)
        if element in self._presented:
            style = style | self._presented[element]
        if by_key := self._sheet.rules:
            rules: Sequence[StyleRule] = by_key.get(tag, ())
            if element in self._named or "*" in by_key:
                rules = sorted([*rules, *by_key.get("*", ()), *self._named.get(element, ())])
            if rules:
                self._step(3 * len(rules))
            for rule in rules:
                if rule.selector == rule.key or _matches(element, rule.selector):
                    style = style | rule.style
        if element in self._inline:
            style = style | self._inline[element]
        if "!" in style:
            return style | {key[:-1]: meaning for key, meaning in style.items() if key[-1] == "!"}
        return style

    def _step(self, steps: int) -> None:
        self._steps -= steps
        if self._steps < 0:
            raise _SpentError


def _presentation(element: Element) -> str:
    """What its presentational attributes declare."""
    tag, attr = element.tag, element.attr
    declared = "" if attr("hidden") is None else "display:none;"
    if tag == "font" and attr("size"):
        declared += "font-size:medium;"
    if tag in ("font", "body") and (ink := attr("color" if tag == "font" else "text")):
        declared += f"color:{ink};"
    if tag in _GROWING:
        declared += "background-image:url();" if attr("background") else f"background:{attr('bgcolor') or ''}"
    return declared


def _matches(element: Element, selector: str) -> bool:
    try:
        return element.matches(selector)
    except ValueError:
        return False


def _is_undisplayed(tag: str, style: Style) -> bool:
    # A box of no height is taken to hide its text, unless it says that the text may overflow.
    collapsed = style.get("clips", True) if style.get("flat") else style.get("narrow") and style.get("clips")
    return any(map(style.get, UNDISPLAYED)) or bool(collapsed and tag not in _GROWING)


def _means(ink: Colour | None, paper: Colour | None, size: float, invisible: bool) -> str:
    if invisible:
        return "undisplayed"
    if size < LEGIBLE_PIXELS:
        return "tiny"
    return "colour" if ink and paper and (ink == CLEAR or is_near(ink, [paper])) else ""
