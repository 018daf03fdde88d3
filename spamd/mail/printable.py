"""Text from mail, made safe for a log line or a terminal."""


def printable(text: str, limit: int | None = None) -> str:
    """`text` on one line, cut at `limit`, with control and formatting characters written as escapes."""
    if limit is not None and len(text) > limit:
        text = text[: limit - 1] + "…"
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
