"""Text as a reader takes it in: without padding, invisible characters, or letters in disguise."""

import re
import unicodedata

from spamd.learning.tuning import QUOTED_CHARACTERS
from spamd.mail.confusables import TO_CYRILLIC, TO_LATIN

_FIRST_WORDS = 500
_LAST_WORDS = 100
_MOST_CHARACTERS = 5000

# Unicode's default ignorable code points, and the blank Braille cell.
_INVISIBLE = re.compile(
    "[\u00ad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f\u2800"
    "\u3164\ufe00-\ufe0f\ufeff\uffa0\U000e0000-\U000e0fff]"
)
_GREEK_OR_CYRILLIC = "[\u03b1-\u052f]"
_MIXED = re.compile(f"{_GREEK_OR_CYRILLIC}(?:[a-z]|(?<=[a-z].))")
_OF_EITHER = re.compile(_GREEK_OR_CYRILLIC)
_SEARCHED = 20_000
_QUOTED_LINE = re.compile(r"\n>(.*)")
# What clients put before a quotation in any language: a line above its header, or its author's address and a
# colon. Patterns that each begin with a literal are searched several times as fast as one with a choice.
_QUOTE_MARKS = (
    re.compile(r"----\s++(?=\w{1,12} ?: )"),
    re.compile(r"____\s++(?=\w{1,12} ?: )"),
    re.compile(r"@[\w.-]{3,100}+>\s{0,9}+(?>[^\W\d]{1,12} ?){0,2}:\s"),
)
_DISGUISED = re.compile(f"[A-Za-z]{_INVISIBLE.pattern}+[A-Za-z]|[\U0001d400-\U0001d7ff]")
_LONE_TWIN = re.compile(f"[a-z]{_GREEK_OR_CYRILLIC}+[a-z]")
_WORD = re.compile(r"\w+")


def plain(text: str) -> str:
    """Both ends of a text, in lower case, with single spaces."""
    ends = _spaced_ends(text)
    if ends.isascii():
        return ends.lower()
    if _INVISIBLE.search(ends):
        is_whole = len(ends) <= _MOST_CHARACTERS and ends.count(" ") < _FIRST_WORDS
        ends = _spaced_ends(_INVISIBLE.sub("", ends if is_whole else text))
    text = unicodedata.normalize("NFKC", ends).lower()
    return _WORD.sub(_in_one_script, text) if _MIXED.search(text) else text


def is_disguised(text: str) -> bool:
    """Whether words are written so that a reader knows them and a filter does not."""
    return not text.isascii() and bool(_DISGUISED.search(text) or _LONE_TWIN.search(text.lower()))


def own_text(text: str, attached: str = "") -> str:
    """What the sender wrote, and the start of what they quote or forward; all of that, if they wrote none."""
    own, quoted = text[:_SEARCHED], ""
    if len(lines := _QUOTED_LINE.split(own)) > 1:
        own, quoted = "".join(lines[::2]), " ".join(lines[1::2])
    else:
        end = len(own)
        for mark in _QUOTE_MARKS:
            if found := mark.search(own):
                end = min(end, found.end())
        own, quoted = own[:end], own[end:]
    if not (quoted or attached) or not (own := " ".join(own.split())):
        return f"{text} {attached}"
    kept = max(len(own), QUOTED_CHARACTERS)
    quoted = " ".join(f"{quoted} {attached[:_SEARCHED]}".split(None, kept // 2 + 1))
    return f"{own} {quoted[:kept]}"


def _spaced_ends(text: str) -> str:
    words = text.split(None, _FIRST_WORDS)
    if len(words) > _FIRST_WORDS:
        words[-1:] = words[-1].rsplit(None, _LAST_WORDS)[-_LAST_WORDS:]
    return both_ends(" ".join(words), _MOST_CHARACTERS)


def both_ends(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length * 2 // 3]} {text[-length // 3 :]}"


def _in_one_script(found: re.Match[str]) -> str:
    word = found[0]
    if not _MIXED.search(word):
        return word
    as_latin = word.translate(TO_LATIN)
    return word.translate(TO_CYRILLIC) if _OF_EITHER.search(as_latin) else as_latin
