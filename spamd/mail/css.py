"""The little of CSS that decides whether text can be seen. A value that is not understood hides nothing."""

import colorsys
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

Colour = tuple[int, int, int]
Style = dict[str, Any]
"""What declarations come to. It is shared, so never change it. The keys are:

- `ink` and `paper`: a Colour, None if it is unknown, or CLEAR
- `size`: the font's, as pixels and a factor of the parent's
- `invisible`, which is inherited; `flat`, for no height; `narrow`, for no width; `clips`
- each in UNDISPLAYED: true if it hides the element with all that it holds
- any of those with "!" after it, which is important; and "!" alone, if there is such a key
- for a quick search: `removes` and `fades`, if it may hide the element or its text on any page; `in` and
  `on`, the ink and the paper if they are colours
"""

CLEAR = (-1000, -1000, -1000)
UNDISPLAYED = ("display", "opacity", "left", "right", "top", "text-indent", "clip", "clip-path", "transform")
LINK_BLUE = (0, 0, 238)
LEGIBLE_PIXELS = 3
LONGEST_STYLE = 2000

_NEAR = 20
"""Colours that differ by no more in any channel cannot be told apart at a glance."""
_CACHED_SHEET = 30_000
_MOST_RULES = 2000
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)", re.DOTALL)
_DECLARATION = re.compile(
    r";\s*+((?>background(?:-color|-image)?|font(?:-size)?|color|display|visibility|opacity|position"
    r"|(?:max-)?(?:height|width)|overflow(?:-[xy])?|(?:margin-)?(?:left|right|top)|text-(?:indent|shadow)"
    r"|clip(?:-path)?|transform|-webkit-text-(?:fill-color|stroke)))"
    r"\s*+:((?>[^;!(]++|\([^)]*+\)?)*+)(!\s*+important)?"
)
_LENGTH = re.compile(r"([-+]?(?:\d{1,9}(?:\.\d{0,9})?|\.\d{1,9}))([a-z%]*+)")
_FONT_SIZE = re.compile(r"(?<![\w./])(?:0(?![\d.])|[\d.]++[a-z%]++)")
_PIXELS = {"": 1.0, "px": 1.0, "pt": 4 / 3, "pc": 16.0, "mm": 3.8, "cm": 38.0, "in": 96.0}
_FACTORS = {"em": 1.0, "%": 0.01, "ex": 0.5}
_USUAL_SIZE = (16.0, 0.0)
_HEX = re.compile(r"#?([0-9a-f]{6})([0-9a-f]{2})?|#([0-9a-f]{3})([0-9a-f])?")
_FUNCTION = re.compile(r"(rgb|hsl)a?\(([^)]*+)\)?")
_IN_BACKGROUND = re.compile(r"\w++\([^)]*+\)?|#?\w++")
_NOT_COLOURS = ("none", "repeat", "no", "x", "y", "scroll", "fixed", "top", "left", "center", "0")
_NOTHING_LEFT = re.compile(r"rect\((?>[01](?:px)?[,\s]*+){4}\)|inset\((?:50|100)%\)|scale[xy]?\(0[,)]")
_BLOCK = re.compile(r"([^{}]*+)([{}])")
_COMPOUND = re.compile(r"([a-z][a-z0-9]*+|\*|(?=[.#]))(?>([.#][-\w]++))*+", re.IGNORECASE)
_ALWAYS = re.compile(r"@media\s++(?:only\s++)?(?:screen|all)", re.IGNORECASE)
_SELDOM = re.compile(r"print|prefers-|keyframes|font-face")


class StyleRule(NamedTuple):
    specificity: tuple[int, int, int]
    place: int
    selector: str
    key: str
    """A tag, class or id that an element must have to match."""
    style: Style


class Sheet(NamedTuple):
    rules: dict[str, list[StyleRule]]
    """By their keys, the weakest first."""
    tags: set[str]
    """The keys that are tags, or "*"."""
    marks: set[str]
    """The first characters of the keys."""


def is_near(colour: Colour, others: Iterable[Colour]) -> bool:
    red, green, blue = colour
    for it in others:
        if abs(it[0] - red) <= _NEAR and abs(it[1] - green) <= _NEAR and abs(it[2] - blue) <= _NEAR:
            return True
    return False


@lru_cache(maxsize=4096)
def read_style(declarations: str) -> Style:
    style: Style = {}
    if "/*" in declarations:
        declarations = _COMMENT.sub("", declarations)
    for declaration in _DECLARATION.findall(";" + declarations.lower()):
        style |= _declared(*declaration)
    return style


@lru_cache(maxsize=2048)
def _declared(name: str, value: str, important: str) -> Style:
    style: Style = {}
    for key, meaning in _meanings(name, value.strip()):
        style[key + "!" if important and key[-1] != "!" else key] = meaning
        if important or key[-1] == "!":
            style["!"] = True
        if meaning:
            style |= _hints(key, meaning)
    return style


def _hints(key: str, meaning: Any) -> Style:
    if key == "ink":
        return {"fades": True} if meaning == CLEAR else {} if meaning == "inherit" else {"in": meaning}
    if key == "paper":
        hides_the_usual_ink = is_near(meaning, [(0, 0, 0), LINK_BLUE])
        return {} if meaning == CLEAR else {"on": meaning} | ({"fades": True} if hides_the_usual_ink else {})
    if key == "invisible" or (key == "size" and meaning[0] + meaning[1] * 8 < LEGIBLE_PIXELS):
        return {"fades": True}
    return {"removes": True} if key in (*UNDISPLAYED, "flat", "narrow") else {}


def read_sheet(sheet: str) -> Sheet:
    """The rules that bear on visibility. One that holds only on some screens can show text, but hide none."""
    return _read_template(sheet) if len(sheet) <= _CACHED_SHEET else _read_sheet(sheet)


def _read_sheet(sheet: str) -> Sheet:
    rules: dict[str, list[StyleRule]] = {}
    preludes: list[str] = []
    room = _MOST_RULES
    blocks = _BLOCK.finditer(_COMMENT.sub("", sheet) + "}")
    for text, brace in map(re.Match.groups, islice(blocks, 4 * _MOST_RULES)):
        if brace == "{":
            preludes.append(text[-LONGEST_STYLE:].rpartition(";")[2].replace("<!--", "").strip())
            continue
        selectors = preludes.pop() if preludes else "@"
        if selectors.startswith("@") or not (style := read_style(text[:LONGEST_STYLE])):
            continue
        if preludes and not (len(preludes) == 1 and _ALWAYS.fullmatch(preludes[0])):
            style = {} if _SELDOM.search(preludes[0], 0, 100) else _showing(style)
        for selector in selectors.split(",")[: max(0, room)] if style else ():
            room -= 1 + len(selector) // 20
            if read := _read_selector(selector):
                rules.setdefault(read[2], []).append(StyleRule(read[0], -room, *read[1:], style))
    for alike in rules.values():
        alike.sort()
    return Sheet(rules, {key for key in rules if key[0] not in ".#"}, {key[0] for key in rules})


_read_template = lru_cache(maxsize=256)(_read_sheet)
"""Bulk senders use the same sheet again and again."""


@lru_cache(maxsize=1024)
def _read_selector(selector: str) -> tuple[tuple[int, int, int], str, str] | None:
    """Its specificity, its last two steps and its key. To match more steps can be very costly."""
    steps = [_COMPOUND.fullmatch(step) for step in selector.removesuffix(":link").replace(">", " ").split()]
    if not steps or not (last := steps[-1]) or not all(steps):
        return None
    rank = (selector.count("#"), selector.count("."), sum(bool(it and it[1]) for it in steps))
    joint = " > " if selector.rstrip().removesuffix(last[0]).rstrip().endswith(">") else " "
    return rank, joint.join(it[0] for it in steps[-2:] if it), last[2] or last[1].lower()


def _showing(style: Style) -> Style:
    unknown = {"ink": None, "paper": None, "size": _USUAL_SIZE}
    return {
        key: unknown.get(key.rstrip("!"), meaning)
        for key, meaning in style.items()
        if meaning is False or key == "!" or key.rstrip("!") in unknown
    }


def _meanings(name: str, value: str) -> Iterator[tuple[str, Any]]:
    if value == "inherit":
        yield from [("ink", "inherit")] if name == "color" else ()
    elif name in ("color", "-webkit-text-fill-color"):
        yield "ink", _colour(value)
    elif name in ("background", "background-color"):
        words = [word for word in _IN_BACKGROUND.findall(value) if word not in _NOT_COLOURS]
        yield "paper", _colour(words[0]) if len(words) == 1 else None if words else CLEAR
    elif name in ("background-image", "text-shadow", "-webkit-text-stroke") and value != "none":
        yield "paper!", None
    elif name == "position" and value in ("absolute", "fixed"):
        yield "paper!", None  # It may lie over an image.
    elif name in ("font-size", "font"):
        size = _FONT_SIZE.search(value) if name == "font" else None
        yield "size", _size(size[0] if size else value if name == "font-size" else "")
    elif name == "display":
        yield name, value == "none"
    elif name == "visibility":
        yield "invisible", value in ("hidden", "collapse")
    elif name == "opacity":
        yield name, 0 <= _share(value, 1) < 0.06
    elif name in ("height", "max-height", "width", "max-width"):
        pixels, factor = _size(value)
        yield "flat" if name.endswith("height") else "narrow", pixels <= 1 and not factor
    elif name in ("overflow", "overflow-x", "overflow-y"):
        yield "clips", value != "visible"
    elif name.removeprefix("margin-") in ("left", "right", "top", "text-indent"):
        length = _LENGTH.fullmatch(value)
        yield name.removeprefix("margin-"), bool(length and float(length[1]) <= -999)
    elif name in ("clip", "clip-path", "transform"):
        yield name, bool(_NOTHING_LEFT.match(value))


def _size(value: str) -> tuple[float, float]:
    length = _LENGTH.fullmatch(value)
    if not length or (number := float(length[1])) < 0:
        return _USUAL_SIZE
    if length[2] in _FACTORS:
        return 0.0, number * _FACTORS[length[2]]
    return number * _PIXELS.get(length[2], _USUAL_SIZE[0]), 0.0


def _share(value: str, whole: float) -> float:
    """A number or a percentage, as a share of the whole. 1 if it is neither."""
    number = _LENGTH.fullmatch(value)
    return min(1.0, max(0.0, float(number[1]) / (100 if number[2] == "%" else whole))) if number else 1.0


def _colour(value: str) -> Colour | None:
    if digits := _HEX.fullmatch(value):
        whole = digits[1] + (digits[2] or "") if digits[1] else "".join(2 * it for it in value[1:])
        red, green, blue, alpha, *_ = (it / 255 for it in bytes.fromhex(whole + "ff"))
    elif (call := _FUNCTION.fullmatch(value)) and len(given := re.findall(r"[^\s,/]+", call[2])) >= 3:
        alpha = _share(given[3], 1) if given[3:] else 1.0
        red, green, blue = (_share(it, 255) for it in given[:3])
        if call[1] == "hsl":
            hue, saturation, lightness = _share(given[0], 360), _share(given[1], 100), _share(given[2], 100)
            red, green, blue = colorsys.hls_to_rgb(hue, lightness, saturation)
    elif value == "transparent":
        return CLEAR
    else:
        import webcolors  # Most colours are given as numbers.

        try:
            return webcolors.name_to_rgb(value)
        except ValueError:
            return None
    if alpha < 1:
        return CLEAR if alpha < 0.06 else None
    return round(red * 255), round(green * 255), round(blue * 255)
