"""HTML that a reader does not see: style sheets, preview padding, and filler that is meant for filters.

Styles are worked out only within elements that may hide something. Where that is in doubt, text is shown.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain

from turbohtml import Element, Node, Text

from spamd.mail.css import CLEAR, LONGEST_STYLE, UNDISPLAYED, Colour, Rule, Style, read_sheet, read_style

_Look = tuple[Colour | None, Colour | None, float, bool]
"""What text inherits: its ink, the paper behind it, its size, and whether it is invisible."""

_WHITE, _BLACK, _LINK_BLUE = (255, 255, 255), (0, 0, 0), (0, 0, 238)
_NEAR = 20
"""Colours that differ by no more in any channel cannot be told apart at a glance."""
_LEGIBLE_PIXELS = 3
_MOST_PAPERS = 30
_GROWING = ("html", "body", "table", "tbody", "tr", "td", "th")
"""These are as large as what they hold, whatever size they are given."""
_RESIZED: Style = {"size": (16.0, 0.0)}
_BY_TAG = dict.fromkeys(("h1", "h2", "h3", "h4", "h5", "h6", "button", "select", "textarea"), _RESIZED)
_WITH_SUCH_ATTRIBUTES = "font[color],body[text],[bgcolor],[background],[hidden]"
_NO_STYLE: Style = {}
_BOX_KEYS = frozenset(key + mark for key in (*UNDISPLAYED, "flat", "narrow") for mark in ("", "!"))
_MOST_STEPS = 150_000
_CHARACTERS_A_STEP = 100


class _SpentError(Exception):
    pass


def remove_hidden(root: Node) -> dict[str, int]:
    """Returns how many characters were hidden by each means."""
    sheet = " ".join([style.text for style in root.select("style:not(style *)")])
    root.remove("style,script,title,template")
    hidden: dict[str, int] = {}
    with suppress(_SpentError):
        for node, means in _Cascade(root, read_sheet(sheet) if sheet else []).hidden_nodes():
            if characters := len("".join(node.text.split())):
                hidden[means] = hidden.get(means, 0) + characters
            node.extract()
    return hidden


class _Cascade:
    """Counts its steps. A parser repeats an unclosed tag in each later paragraph, so a short page can have a
    vast number of elements and attributes."""

    def __init__(self, root: Node, rules: list[Rule]) -> None:
        self._root = root
        self._steps = _MOST_STEPS
        self._rules: dict[str, list[Rule]] = defaultdict(list)
        for rule in rules:
            self._rules[rule.key].append(rule)
        self._rules_by_names: dict[tuple[str, str | None, str | None], list[Rule]] = {}
        self._looks: dict[Node | None, _Look] = {root: (_BLACK, _WHITE, 16.0, False)}

    def hidden_nodes(self) -> Iterator[tuple[Node, str]]:
        """Each with the means that hides it. It may be taken out of the tree at once."""
        boxes, faint = self._suspects()
        for element in self._in_order(boxes):
            if element in boxes and _is_undisplayed(element.tag, self._style(element)):
                for suspects in (boxes, faint):
                    suspects.difference_update(element.iter_elements(include_self=True))
                yield element, "undisplayed"
        for element in self._in_order(faint):
            if element not in faint:
                continue
            within = list(element.descendants)
            self._step(len(within) // 4)
            faint.difference_update(within)
            for text in [node for node in within if type(node) is Text and not node.data.isspace()]:
                if means := _means(*self._look(text.parent)):
                    yield text, means
            if (look := self._looks.get(element)) is None or look[3]:
                images = [it for it in element.iter_elements("img", True) if it.attr("alt")]
                yield from ((it, "undisplayed") for it in images if self._look(it)[3])

    def _in_order(self, elements: set[Node]) -> list[Element]:
        return list(filter(elements.__contains__, self._root.iter_elements())) if elements else []

    def _suspects(self) -> tuple[set[Node], set[Node]]:
        """The elements whose own style may hide them whole, and those whose style may hide text."""
        groups: dict[str, list[Element]] = defaultdict(list)
        for element in self._root.select("[style]"):
            groups[self._counted(element.attr("style") or "")].append(element)
        for element in self._root.select(_WITH_SUCH_ATTRIBUTES):
            groups[self._by_attributes(element)].append(element)
        styled = [(read_style(declarations), elements) for declarations, elements in groups.items()]
        ruled = [(rule.style, rule.key) for rules in self._rules.values() for rule in rules]
        papers = {
            it for style, _ in chain(styled, ruled) if (it := style.get("paper!") or style.get("paper"))
        }
        papers = papers - {CLEAR} | {_WHITE}
        boxes: set[Node] = set()
        faint: set[Node] = set()
        for suspects, may_hide in ((boxes, _may_remove), (faint, lambda it: _may_fade(it, papers))):
            suspects.update(*[elements for style, elements in styled if style and may_hide(style)])
            if keys := {key for style, key in ruled if may_hide(style)}:
                suspects.update(self._named(keys))
        return boxes, faint

    def _named(self, keys: set[str]) -> Iterable[Element]:
        if "*" in keys:
            return self._root.iter_elements()
        found = list(self._root.iter_elements([key for key in keys if key[0] not in ".#"] or "-"))
        for mark, name in ((".", "class"), ("#", "id")):
            if names := {key[1:] for key in keys if key[0] == mark}:
                having = self._root.select(f"[{name}]")
                found += [it for it in having if not names.isdisjoint(self._counted(it.attr(name)).split())]
        return found

    def _look(self, node: Node | None) -> _Look:
        unknown = []
        while (look := self._looks.get(node)) is None:
            assert isinstance(node, Element)
            unknown.append(node)
            node = node.parent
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
        tag, attr = element.tag, element.attr
        style = _BY_TAG.get(tag, _NO_STYLE)
        if declarations := self._by_attributes(element):
            style = style | read_style(declarations)
        if self._rules:
            for rule in self._rules_for(tag, attr("class"), attr("id")):
                if rule.selector == rule.key or self._matches(element, rule.selector):
                    style = style | rule.style
        if declarations := self._counted(attr("style")):
            style = style | read_style(declarations)
        if "!" in style:
            return style | {key[:-1]: meaning for key, meaning in style.items() if key[-1] == "!"}
        return style

    def _by_attributes(self, element: Element) -> str:
        """What its presentational attributes declare."""
        tag, attr = element.tag, element.attr
        if tag == "font":
            declared = "font-size:medium;" if attr("size") else ""
            declared += f"color:{colour};" if (colour := attr("color")) else ""
        elif tag in _GROWING:
            declared = "background-image:url();" if attr("background") else ""
            declared += f"background:{colour};" if (colour := attr("bgcolor")) else ""
            declared += f"color:{colour};" if tag == "body" and (colour := attr("text")) else ""
        else:
            declared = "color:#0000ee;" if tag == "a" and attr("href") else ""
        if attr("hidden") is not None:
            declared += "display:none"
        return declared and self._counted(declared)

    def _rules_for(self, tag: str, classes: str | None, name: str | None) -> list[Rule]:
        names = tag, classes and self._counted(classes), name and self._counted(name)
        if (rules := self._rules_by_names.get(names)) is None:
            keys = {"*", tag, f"#{names[2] or ''}", *["." + it for it in (names[1] or "").split()]}
            rules = self._rules_by_names[names] = sorted(
                it for key in keys for it in self._rules.get(key, ())
            )
        self._step(4 + len(rules))
        return rules

    def _matches(self, element: Element, selector: str) -> bool:
        self._step(5)
        try:
            return element.matches(selector)
        except ValueError:
            return False

    def _counted(self, value: str | None) -> str:
        self._steps -= 2 + len(value := value or "") // _CHARACTERS_A_STEP
        if self._steps < 0:
            raise _SpentError
        return value[:LONGEST_STYLE]

    def _step(self, steps: int) -> None:
        self._steps -= steps
        if self._steps < 0:
            raise _SpentError


def _is_undisplayed(tag: str, style: Style) -> bool:
    # A box of no height is taken to hide its text, unless it says that the text may overflow.
    collapsed = style.get("clips", True) if style.get("flat") else style.get("narrow") and style.get("clips")
    return any(map(style.get, UNDISPLAYED)) or bool(collapsed and tag not in _GROWING)


def _means(ink: Colour | None, paper: Colour | None, size: float, invisible: bool) -> str:
    if invisible:
        return "undisplayed"
    if size < _LEGIBLE_PIXELS:
        return "tiny"
    return "colour" if ink and paper and (ink == CLEAR or _is_near(ink, [paper])) else ""


def _may_remove(style: Style) -> bool:
    return not _BOX_KEYS.isdisjoint(style) and any(map(style.get, _BOX_KEYS))


def _may_fade(style: Style, papers: Collection[Colour]) -> bool:
    for key, meaning in style.items():
        if not meaning:
            continue
        if key.startswith("ink"):
            fades = meaning != "inherit" and (
                meaning == CLEAR or len(papers) > _MOST_PAPERS or _is_near(meaning, papers)
            )
        elif key.startswith("paper"):
            fades = _is_near(meaning, (_BLACK, _LINK_BLUE))
        elif key.startswith("size"):
            fades = meaning[0] + meaning[1] * 8 < _LEGIBLE_PIXELS
        else:
            fades = key.startswith("invisible")
        if fades:
            return True
    return False


def _is_near(colour: Colour, others: Iterable[Colour]) -> bool:
    red, green, blue = colour
    for it in others:
        if abs(it[0] - red) <= _NEAR and abs(it[1] - green) <= _NEAR and abs(it[2] - blue) <= _NEAR:
            return True
    return False
