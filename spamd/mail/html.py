"""The text that a reader of an HTML part sees, and its links and images."""

import re
from itertools import islice

from turbohtml import Element, Node, parse, unescape

from spamd.mail.hidden import remove_hidden
from spamd.mail.stages import Staged

MAX_LINKS = 100
"""Links past this, in one part, are not read. Nor are images."""
MAX_PARSED_CHARACTERS = 384 * 1024
"""The parser can take 50 bytes for each."""
LONGEST_TARGET = 2000
LONGEST_LABEL = 300

_BLOCK = re.compile(r"<(?<!\s<)(?=/?+(?:p|br|div|t[dhr]|li|h[1-6r]|blockquote)\b)", re.IGNORECASE | re.ASCII)
"""The start of a tag that parts words, unless white space does that already."""
_PIECE = re.compile(r".{1,50000}[^<]*+", re.DOTALL)
_TAG = re.compile(r"<[^<>]*+>")
_LONGEST_ALT = 2000
_PIXEL = re.compile(r"\s*+[012](?:px)?\s*+")
_REMOTE = re.compile(r"\s*+(?:https?:)?//", re.IGNORECASE)
_BACKDROP = re.compile(r"""background[^;(]{0,100}+\(["'\s]*+([^"')\s]*+)""", re.IGNORECASE)


def read_html(
    source: str, most_tags: int
) -> Staged[tuple[str, list[tuple[str, str]], list[str], dict[str, int]]]:
    """Tags past `most_tags`, or past the limit of length, are only stripped."""
    end = len(source)
    if end > MAX_PARSED_CHARACTERS:
        end = max(0, source.rfind("<", 0, MAX_PARSED_CHARACTERS))
    if end > most_tags and source.count("<", 0, end) > most_tags:
        end = len(source) - len(source.split("<", most_tags + 1)[-1]) - 1
    rest = "".join([unescape(_TAG.sub("", _BLOCK.sub(" <", it))) for it in _PIECE.findall(source, end)])
    source = source[:end]
    # Clients show a message within a body of their own, where a frameset cannot take the text's place.
    source = "<body>" + _BLOCK.sub(" <", source)
    yield
    root = parse(source, positions=False)
    yield
    hidden = remove_hidden(root)
    yield
    links = [
        (target, anchor.text.strip()[:LONGEST_LABEL])
        for anchor in islice(root.iter_elements(("a", "area")), MAX_LINKS)
        if (target := (anchor.attr("href") or "").strip()[:LONGEST_TARGET])
    ]
    images = [_shown_as_text(image) for image in list(islice(root.iter_elements("img"), MAX_LINKS))]
    if "background=" in source or "url(" in source:
        images += _backdrops(root)
    remote = [address.strip()[:LONGEST_TARGET] for address in images if _REMOTE.match(address)]
    return root.text + rest, links, remote[:MAX_LINKS], hidden


def _shown_as_text(image: Element) -> str:
    """Put an image's `alt` in its place, as clients do until they load it. Returns its address."""
    alt = image.attr("alt")
    if alt and not any(_PIXEL.fullmatch(image.attr(side) or "") for side in ("width", "height")):
        image.text = f" {alt[:_LONGEST_ALT]} "
    return image.attr("src") or ""


def _backdrops(root: Node) -> list[str]:
    addresses = []
    for element in root.select('[background],[style*="url("]')[:MAX_LINKS]:
        addresses.append(element.attr("background") or "")
        addresses += _BACKDROP.findall(element.attr("style") or "", 0, LONGEST_TARGET)
    return addresses
