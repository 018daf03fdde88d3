"""IMAP's syntax (RFC 3501 9), as far as imapclient does not read it for us. There is no I/O here."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from imapclient.datetime_util import parse_to_datetime

from spamd.mail.printable import printable
from spamd.mailstore.store import FLAGS, Flag

Items = dict[bytes, Any]
"""What FETCH gives for one message, by the items' names in upper case."""

_NAME = rb'(?:"(?P<quoted>(?:[^"\\]|\\.)*)"|(?P<atom>[^\s"]+))'
_LIST = re.compile(rb'\((?P<attributes>[^)]*)\) (?:NIL|"\\?(?P<delimiter>.)") ' + _NAME, re.IGNORECASE)
_STATUS = re.compile(_NAME + rb" ?\((?P<items>[^)]*)\)")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{21,}=*|[A-Za-z0-9+/]{8,}=+")


class Listed(NamedTuple):
    name: str
    delimiter: str
    attributes: frozenset[str]
    """In lower case."""


def listed_in(answers: list[Any]) -> list[Listed]:
    return [
        Listed(name, text(found["delimiter"] or b""), frozenset(text(found["attributes"]).lower().split()))
        for name, found in _named(_LIST, answers)
    ]


def statuses_in(answers: list[Any]) -> dict[str, dict[str, int]]:
    words = {name: text(found["items"]).upper().split() for name, found in _named(_STATUS, answers)}
    return {name: dict(zip(it[::2], map(int, it[1::2]), strict=True)) for name, it in words.items()}


def flags_in(items: Items) -> Flag:
    names = (name.decode("latin-1").lower() for name in items.get(b"FLAGS", ()) if isinstance(name, bytes))
    return Flag(sum({FLAGS.get(name, 0) for name in names}))


def body_in(items: Items, start: int = 0) -> bytes:
    """Some servers leave out the offset 0, and send NIL for a message that has just been expunged."""
    return items.get(b"BODY[]<%d>" % start) or (not start and items.get(b"BODY[]")) or b""


def received_in(items: Items) -> float:
    try:
        return float(parse_to_datetime(items[b"INTERNALDATE"], normalise=False).timestamp())
    except ValueError, OverflowError, AttributeError:
        return 0.0


def uid_set(uids: Iterable[int]) -> str:
    runs: list[list[int]] = []
    for uid in sorted(uids):
        if runs and runs[-1][1] >= uid - 1:
            runs[-1][1] = uid
        else:
            runs.append([uid, uid])
    return ",".join(str(first) if first == last else f"{first}:{last}" for first, last in runs)


def ranges(uids: bytes) -> Iterator[range]:
    for run in uids.split(b","):
        ends = [int(end) for end in run.split(b":")]
        yield range(min(ends), max(ends) + 1)


def quoted(name: str) -> bytes:
    return b'"' + re.sub(rb'["\\]', rb"\\\g<0>", name.encode(errors="surrogateescape")) + b'"'


def text(raw: bytes) -> str:
    return raw.decode(errors="surrogateescape")


def code_in(answer: str) -> str:
    """Its response code, such as those of RFC 5530, or ""."""
    return found[1].upper() if (found := re.search(r"\[([\w-]+)", answer)) else ""


def shown(answer: str, secret: str = "") -> str:
    """A server may quote what it was sent: a password, as it is or escaped, or a SASL answer in base64."""
    if secret:
        forms = (secret, text(quoted(secret))[1:-1])
        for form in (*(repr(it.encode())[2:-1] for it in forms), *forms):
            answer = answer.replace(form, "...")
        answer = _BASE64.sub("...", answer)
    return printable(answer, 200)


def _named(pattern: re.Pattern[bytes], lines: list[Any]) -> Iterator[tuple[str, re.Match[bytes]]]:
    """Answers that hold a folder's name. imapclient's parser fails at a name with a lone bracket."""
    remaining = iter(lines)
    for line in remaining:
        if isinstance(line, tuple):
            line = line[0].rpartition(b"{")[0] + quoted(text(line[1])) + next(remaining)
        if found := pattern.match(line):
            name = text(found["atom"] or re.sub(rb"\\(.)", rb"\1", found["quoted"]))
            if not re.search("[\0\r\n]", name):
                yield "INBOX" if name.upper() == "INBOX" else name, found
