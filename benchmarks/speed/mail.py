"""The mail that is timed: a corpus's own, and made-up messages of three sizes."""

import base64
import itertools
import random
import zlib
from pathlib import Path

from benchmarks.live_replay import as_sent
from spamd.replay.corpus import Corpus, IndexLine
from spamd.verdict import label
from tests import mailbag

_CELL = (
    '<tr><td class="row" align="left" style="padding:12px 24px;font-family:Helvetica,Arial,sans-serif;'
    'font-size:15px;line-height:22px;color:#333333;background-color:#ffffff"><p style="margin:0">{text}</p>'
    '<a href="https://news.example.org/c/{token}" style="color:#0055cc;text-decoration:none">'
    "More</a></td></tr>\n"
)
_PARTS = "--b\n\n{text}\n--b\nContent-Type: application/pdf\nContent-Transfer-Encoding: base64\n"


def renewed(raw: bytes, turn: int) -> bytes:
    """After turn 0, as another message."""
    return b"Message-ID: <%d.%d@t.test>\n%s" % (turn, zlib.crc32(raw), raw) if turn else raw


def write(folder: Path, corpus: Corpus, entries: list[IndexLine], count: int, into: str = "") -> None:
    """Into ham/ and spam/, or all `into` one folder. Past the end of the entries they come again."""
    for n, entry in zip(range(count), itertools.cycle(entries)):
        path = folder / (into or label(entry.spam)) / f"{n:07}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(renewed(as_sent(corpus.read(entry.name)), n // len(entries)))


def _text(n: int) -> str:
    return mailbag.ham(n).partition(b"\n\n")[2].decode()


def small(n: int) -> bytes:
    return mailbag.compose(_text(n) + _text(n + 1) + _text(n + 2), serial=n)


def newsletter(n: int) -> bytes:
    chance = random.Random(n)
    sheet = "".join(f".c{k} {{ margin: {k}px; font-size: 14px }}\n" for k in range(600))
    rows = "".join(_CELL.format(text=_text(n + k), token=chance.randbytes(24).hex()) for k in range(128))
    body = f"<html><head><style>{sheet}</style></head><body><table>{rows}</table></body></html>"
    return mailbag.compose(body, serial=n, headers=["Content-Type: text/html; charset=utf-8"])


def large(n: int) -> bytes:
    headers = ["MIME-Version: 1.0", "Content-Type: multipart/mixed; boundary=b"]
    attachment = base64.encodebytes(random.Random(n).randbytes(7_300_000))
    return mailbag.compose(_PARTS.format(text=_text(n)), serial=n, headers=headers) + attachment + b"--b--\n"
