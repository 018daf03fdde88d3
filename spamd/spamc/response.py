"""The answers, laid out as SpamAssassin's spamd lays them out for each version of the client. No I/O."""

from collections.abc import Iterable
from itertools import chain

from spamd.filter.actions import Action, shown
from spamd.mail.header import header_end, header_start
from spamd.network.scoring import action_name, action_score, rules
from spamd.spamc.request import Request
from spamd.verdict import REQUIRED

OK = b"SPAMD/1.1 0 EX_OK\r\n"
PONG = b"SPAMD/1.5 0 PONG\r\n"
ECHOES = ("PROCESS", "HEADERS")
"""The verbs that get the message back. With no verdict, it comes back untagged."""

_EX_TEMPFAIL, _EX_PROTOCOL = 75, 76


def error(reason: str, temporary: bool) -> bytes:
    """On this, spamc passes the message on as it was, and Exim defers it."""
    return f"SPAMD/1.0 {_EX_TEMPFAIL if temporary else _EX_PROTOCOL} {reason}\r\n".encode()


def verdict(request: Request, action: Action, raw: bytes) -> Iterable[bytes]:
    """The answer to a verb that asks for a verdict, in pieces."""
    if request.rspamd:
        return [_for_rspamd(action).encode()]
    spam = f"Spam: {action.junk} ; {shown(action_score(action))} / {REQUIRED}\r\n".encode()
    if request.verb == "CHECK":
        return [OK + spam + b"\r\n"]
    body = action.splice(raw) if request.verb == "PROCESS" else [_body(request, action, raw)]
    lines = length = b"Content-length: %d\r\n" % sum(map(len, body))
    if request.verb not in ECHOES:
        # Older clients, Exim among them, take exactly one header line.
        lines = length + spam if request.version >= 1.3 else spam
    elif action.verdict and request.version >= 1.3:
        lines = length + spam
    pieces = iter(body)
    return chain([OK + lines + b"\r\n" + next(pieces)], pieces)


def _body(request: Request, action: Action, raw: bytes) -> bytes:
    match request.verb:
        case "HEADERS":
            end = header_end(raw, header_start(raw))
            return action.apply(raw[: raw.find(b"\n", end) + 1 or end])
        case "SYMBOLS":
            names = ["3LM", *(name for name, _ in action.verdict.reasons)] if action.verdict else []
            return ",".join(names).encode() + (b"\r\n" if request.version < 1.3 else b"")
        case "REPORT_IFSPAM" if not action.junk:
            return b""
    return _report(action).encode()


def _report(action: Action) -> str:
    """Our status field's value, for Exim to put into the message, and then SpamAssassin's table of rules.

    Postal adds up the table. No line is blank, since Exim may put all of them into one header field.
    """
    if not action.verdict:
        return ""
    lines = [" ".join(value.split()) for name, value in action.add if name.endswith("-Status")]
    lines += [f" pts {'rule name':<22} description", f"---- {'-' * 22} {'-' * 50}"]
    lines += [f"{points:4.1f} {name:<22} {text}" for name, points, text in rules(action)]
    return "".join(line + "\n" for line in lines)


def _for_rspamd(action: Action) -> str:
    lines = [
        "RSPAMD/1.3 0 EX_OK",
        f"Metric: default; {action.junk}; {shown(action_score(action))} / {REQUIRED} / 0.0",
        f"Action: {action_name(action)}",
        *(f"Symbol: {name}({points:.2f})" for name, points, _ in rules(action)),
    ]
    return "".join(line + "\r\n" for line in lines)
