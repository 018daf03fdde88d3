"""The part of a header that says something about the sender.

A message must yield nearly the same terms in the proxy and in the Maildir, so whatever a mailbox, the last
hops or any filter wrote is left out. Signatures are cut short, so that they cannot crowd out the rest.
"""

import re
from collections import Counter
from functools import lru_cache, partial

from spamd.mail.message import Message

_BYTES = 3000
_NAME_BYTES = 80
_MOST_FIELDS, _MOST_ALIKE = 100, 10

_LEFT_OUT = re.compile(
    rb"subject$|return-path|delivered-to|envelope-to|delivery-date|x-original-to|x-envelope-"
    rb"|(?:x-)?status$|content-length|lines$|x-(?:keywords|t?uid|uuid|imap|mozilla|sieve|getmail|fetchmail)"
    rb"|authentication-results|received-spf|arc-"
    rb"|x-(?:3lm|bogosity|crm114|milter|amavis)|.*(?:spam|virus|scan)"
)
_SENDERS_OWN = re.compile(
    rb"(?:from|sender|reply-to|to|cc|date|message-id|content-type|list-id|list-unsubscribe|x-mailer|user-agent)$"
)
# Two patterns that each begin with a literal are searched several times as fast as one with a choice.
TO_A_MAILBOX = re.compile(rb"with\s(?:UTF8)?(?:LMTP|POP3|IMAP)")
_FROM_THIS_HOST = re.compile(rb"\[(?:127\.0\.0\.1|(?:IPv6:)?::1)\]")
_RECIPIENTS = re.compile(rb"^(?:to|b?cc)$|(?<!reply)-(?:to|cc)$|rcpt|recipient")
_FOR = re.compile(rb"for(?<=\sfor)\s+<?[^\s;]*+")
_STANDARD = re.compile(rb"received$|mime-version$|content-|list-|in-reply-to$|references$|dkim-signature$")
_UNFOLD = bytes.maketrans(b"\t\0", b" \n")


def header_text(message: Message, anonymous: bool = False) -> bytes:
    """A line for each field. If `anonymous`, without the fields and clauses that name recipients."""
    own: list[bytes] = []
    others: list[bytes] = []
    on_top, treatment = True, _TREATMENTS[anonymous]
    for name, value in _without_padding(message.fields):
        room, is_own = treatment(name[:_NAME_BYTES])
        if on_top and name == b"received":
            if TO_A_MAILBOX.search(value, 0, 400) or _FROM_THIS_HOST.search(value, 0, 400):
                continue
            on_top = False
        if anonymous and name == b"received":
            value = _without_for(value[: 2 * room])
        if room:
            (own if is_own else others).append(name + b":" + value[:room])
    first = b"\0".join(own)[: _BYTES // 2]
    rest, room = b"\0".join(others), (_BYTES - len(first)) // 2
    if len(rest) > 2 * room:
        rest = rest[:room] + b"\0" + rest[-room:].partition(b"\0")[2]
    return (first + b"\0" + rest).translate(_UNFOLD, b"\r\n")


def _without_for(received: bytes) -> bytes:
    *before, last = _FOR.split(received)
    return b"".join(map(bytes.rstrip, before)) + last


def _without_padding(fields: list[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    """Of a header with more fields than real mail has, those that were not added to crowd out the rest."""
    if len(fields) <= _MOST_FIELDS:
        return fields
    stems = [name.translate(None, b"0123456789") for name, _ in fields]
    alike, seen = Counter(stems), Counter[bytes]()
    standard = {stem for stem in alike if _SENDERS_OWN.match(stem) or _STANDARD.match(stem)}
    rare = {stem for stem, count in alike.items() if count <= _MOST_ALIKE}
    wanted = standard | rare if len(rare) <= _MOST_FIELDS else standard
    kept = []
    for stem, field in zip(stems, fields, strict=True):
        if stem in wanted:
            seen[stem] += 1
            if min(seen[stem], alike[stem] + 1 - seen[stem]) <= _MOST_ALIKE // 2:
                kept.append(field)
    return kept


def _treatment(anonymous: bool, name: bytes) -> tuple[int, bool]:
    """How many bytes of such a field are read, and whether it is one that must never be crowded out."""
    if _LEFT_OUT.match(name) or (anonymous and _RECIPIENTS.search(name)):
        return 0, False
    if name.endswith(b"signature"):
        return 80, False
    is_own = bool(_SENDERS_OWN.match(name))
    return (300 if name == b"received" else 200 if is_own else 150), is_own


_TREATMENTS = {it: lru_cache(maxsize=1024)(partial(_treatment, it)) for it in (False, True)}
