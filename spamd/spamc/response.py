"""The answers, laid out as SpamAssassin's spamd lays them out for each version of the client. No I/O."""

from spamd.filter.actions import Action, shown
from spamd.mail.message import header_end, header_start
from spamd.spamc.request import Request
from spamd.verdict import REQUIRED

OK = b"SPAMD/1.1 0 EX_OK\r\n"
PONG = b"SPAMD/1.5 0 PONG\r\n"

_EX_TEMPFAIL, _EX_PROTOCOL = 75, 76


def error(reason: str, temporary: bool) -> bytes:
    """On this, spamc passes the message on as it was, and Exim defers it."""
    return f"SPAMD/1.0 {_EX_TEMPFAIL if temporary else _EX_PROTOCOL} {reason}\r\n".encode()


def verdict(request: Request, action: Action, raw: bytes) -> tuple[bytes, bytes]:
    """The head and the body of the answer to a verb that asks for a verdict."""
    # Clients act on the score. While we only observe, or if judging failed, it must leave the mail alone.
    score = action.verdict.score if action.verdict and action.verdict.spam == action.junk else 0.0
    spam = f"Spam: {action.junk} ; {shown(score)} / {REQUIRED}\r\n".encode()
    if request.verb == "CHECK":
        return OK + spam + b"\r\n", b""
    body = _body(request, action, raw)
    length = b"Content-length: %d\r\n" % len(body)
    if request.version >= 1.3:
        return OK + length + spam + b"\r\n", body
    # Older clients, Exim among them, take exactly one header line.
    return OK + (length if request.verb in ("PROCESS", "HEADERS") else spam) + b"\r\n", body


def _body(request: Request, action: Action, raw: bytes) -> bytes:
    match request.verb:
        case "PROCESS":
            return action.apply(raw)
        case "HEADERS":
            end = header_end(raw, header_start(raw))
            return action.apply(raw[: raw.find(b"\n", end) + 1 or end])
        case "SYMBOLS":
            names = ["3LM", *(name for name, _ in action.verdict.reasons)] if action.verdict else []
            return ",".join(names).encode() + (b"\r\n" if request.version < 1.3 else b"")
        case "REPORT_IFSPAM" if not action.junk:
            return b""
    # The report is our status field's value, so that Exim can put it into the message, stamp and all.
    return "".join(
        " ".join(value.split()) + "\n" for name, value in action.add if name.endswith("-Status")
    ).encode()
