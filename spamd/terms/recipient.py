"""The words that only say whom a message is for. Among several users they must not become terms."""

import re

from spamd.mail.message import Message
from spamd.terms.text import plain

_ADDRESS = re.compile(r"[\w.+=-]{1,64}@[\w.-]{1,100}")
_FOR = re.compile(rb"for(?<=\sfor)\s+<?([\w.+=-]{1,64}@[\w.-]{1,100})")
_NAME = re.compile(r"[^\W\d_]{2,}")
_MOST_NAMES = 3
"""The sender chooses them, and must not be able to hide a text by calling the recipient by its words."""
_AT = ("@", "%40", "=")


class Recipient:
    """The first addressee in To, and the one that the receiving server recorded."""

    def __init__(self, message: Message) -> None:
        to = plain(message.header("to")[:200])
        first = _ADDRESS.search(to)
        addresses = {first[0]} if first else set()
        for hop in message.values(b"received")[:4]:
            if found := _FOR.search(hop, 0, 400):
                addresses.add(found[1].decode().lower())
        self._addresses = [it.replace("@", at) for it in addresses for at in _AT]
        self._addresses.sort(key=len, reverse=True)
        names = _NAME.findall(to[: first.start()])[:_MOST_NAMES] if first else []
        self._words = [*sorted(address.partition("@")[0] for address in addresses), *names]

    def removed_from(self, text: str) -> str:
        """The text, which is in lower case, without the addresses and the names."""
        for address in self._addresses:
            text = text.replace(address, "")
        for word in self._words:
            if word in text:
                text = _without_word(text, word)
        return text


def _without_word(text: str, word: str) -> str:
    first, *rest = text.split(word)
    kept = [first]
    for after in rest:
        if kept[-1][-1:].isalnum() or after[:1].isalnum():
            kept.append(word)
        kept.append(after)
    return "".join(kept)
