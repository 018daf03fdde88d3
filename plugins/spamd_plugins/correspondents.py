"""Keeps replies to a user's own mail, and mail from people whom they have written to, out of Junk.

Neither rests on From alone: a reply must cite the Message-ID that the user sent, and a person must be proven.
"""

import re
from collections.abc import Iterator

from spamd.plugin import Case, Decision, Message, Plugin, Table

_MOST_BYTES = 8192
_MOST_CITED = 20
_ID = re.compile(rb"<[^<>\s]{8,250}>")
_QUOTED = re.compile(r'"(?>[^"\\]|\\.)*+"')
_WORD = re.compile(r'[^\s<>()",;:]+')


class Settings(Table, frozen=True):
    """Plugin: keep replies to a user's own mail out of Junk, and with [plugins.authentication] also mail from
    people whom they have written to. It learns both from the Sent folder."""


class Correspondents(Plugin[Settings]):
    table = Settings

    def notes(self, sent: Message) -> Iterator[str]:
        # An out-of-office reply goes to spammers too (RFC 3834).
        if sent.header("auto-submitted").lower() not in ("", "no"):
            return
        yield from _ids(sent, b"message-id")[:1]
        for name in (b"to", b"cc", b"bcc"):
            recipients = sent.first.get(name, b"")[:_MOST_BYTES].decode(errors="replace").lower()
            yield from (word for word in _WORD.findall(_QUOTED.sub(" ", recipients)) if "@" in word)

    def adjust(self, case: Case) -> Decision | None:
        cited = _ids(case.message, b"in-reply-to")[:1] + _ids(case.message, b"references")[-_MOST_CITED:]
        if any(map(case.noted, cited)):
            return Decision("REPLY_TO_OWN_MAIL", spam=False)
        if case.noted(case.message.sender) and case.sender_proven():
            return Decision("CORRESPONDENT", spam=False)
        return None


def _ids(message: Message, name: bytes) -> list[str]:
    return [found.decode("latin-1") for found in _ID.findall(message.first.get(name, b"")[-_MOST_BYTES:])]
