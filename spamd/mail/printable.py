"""Text from mail, made safe for a log line, a terminal or the page."""

import re

_DECEIVING = re.compile(
    r"(\U0001f3f4[\U000e0020-\U000e007e]{1,7}\U000e007f)"  # A region's flag is spelled in tags.
    r"|[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]"  # Controls, line ends, and bytes that were no text.
    r"|[\u202a-\u202e\u2066-\u206f\ufff9-\ufffb\U000e0000-\U000e007f]"  # What reorders or hides other text.
    r"|(?<![^\x00-\x7f])[\u200b\u2060-\u2064\ufeff]"  # Unseen gaps, but for scripts that part words by them.
)


def printable(text: str, limit: int | None = None) -> str:
    """`text` on one line, cut at `limit`, with the characters that could deceive written as escapes.

    Joiners, direction marks and the spaces of other scripts are part of the text, and stay.
    """
    if limit is not None and len(text) > limit:
        text = text[: limit - 1] + "…"
    if text.isprintable():
        return text
    return _DECEIVING.sub(lambda found: found[1] or ascii(found[0])[1:-1], text)
