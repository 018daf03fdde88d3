"""Messages that are built to be costly, and what reading one costs: a few bytes, repeated in some place."""

import base64
import ctypes
import functools
import gzip
import os
import pickle
import random
import resource
import time
from typing import NamedTuple

import psutil

from spamd.envelope import Envelope
from spamd.filter.filter import Filter
from spamd.filter.plugins.waiting import complete
from spamd.filter.scanner import Mail, Scanner
from spamd.mail.message import Message
from spamd.settings.root import Settings

MOST_SECONDS = 1.0
_MIXED = b"Content-Type: multipart/mixed; boundary=b\n\n"
_HTML = b"Content-Type: text/html\n\n"
_SIGNED = bytes.fromhex("308006092a864886f70d010702a08030800201013100308006092a864886f70d010701a0802480")

# In each, # stands for a running number.
_FIELD = [
    b" ",
    b"\n ",
    b"a",
    b'"',
    b"\\",
    b"(",
    b")",
    b"<",
    b">",
    b"@",
    b",",
    b";",
    b"=",
    b".",
    b"\xff",
    b" =?",
]
_FIELD += [
    b"=?x#?q?=FF?=",
    b"=?utf-8?b?/w?=",
    b"; name*#*=%ff",
    b"; charset=",
    b"a@b#.test",
    b"\x1b$",
    b"[",
    b"/",
]
_LINES = [
    b"\n",
    b"\r",
    b"a:",
    b"a#:b\n",
    b" \n",
    b"To: a@b\n",
    b"X-Spam-Flag: YES\n",
    b"Subject:",
    b"a",
    b"--b",
]
_LINES += [b"Received: from a ([192.0.2.1]) by b\n", b"Authentication-Results: mx.test; dkim=pass\n"]
_PARTS = [b"--b\n", b"\n", b"--b", b"\n--bx", b"--b#\n", _MIXED, _HTML, b"<p>", b"a:\n", b"\xff", b"-"]
_PARTS += [b"Content-Type: message/rfc822\n\n", b"Content-Transfer-Encoding: quoted-printable\n", b"=\n"]
_PARTS += [
    b"Content-Type: multipart/alternative; boundary=b#\n\n--b#\n",
    b"--b\nContent-Type: image/svg+xml\n\n<a>",
]
_PARTS += [b"\n--b\nContent-Type: text/plain; charset=x#; name*=x#''%ff\n\n\xff", b"Content-Type:\n"]
_PARTS += [b'\n--b\nContent-Type: a/b; name="' + b"=?x?q?=FF?=a" * 100 + b'"\n\n']
_TEXT = [b"a", b" ", b"\n", b"=", b"=\n", b"A" * 40, b"http://", b"a#.test", b".", b"@", b"+", b"\xff", b"\0"]
_TEXT += [
    b"> ",
    b"\x1b$B",
    *(it.encode() for it in "\u200b\u0301\ufdfa\u0430\U0001f600"),
    b"SUMMARY;",
    b'"',
    b"\\",
]
_TEXT += [b"\x04\0", b"\x24\x80"]
_TAGS = [
    b"<",
    b">",
    b"x",
    b" ",
    b"<p>",
    b"</p>",
    b"<b a=#>",
    b"</b>",
    b"<div>",
    b"<a href=//#.test>",
    b"<table>",
]
_TAGS += [
    b"<td>",
    b"<svg>",
    b"<text>",
    b"<!--",
    b"&amp",
    b"&#1;",
    b" a#",
    b"'",
    b"<img alt=a src=//#>",
    b"<style>",
]
_TAGS += [
    b"<font color=white size=#>",
    b"<i style=font-size:0>",
    b"<u class='a b' hidden>",
    b"<p style=color:#111>",
]
_TAGS += [
    b"<b style='height:0;visibility:hidden;" + b"a" * 3000 + b"'>",
    b"<desc>",
    b"\0",
    "\U0001f600".encode(),
]
_CSS = [
    b"{",
    b"}",
    b";",
    b",",
    b" ",
    b"(",
    b"/*",
    b"a",
    b".a",
    b"p b",
    b"*",
    b"@media a{",
    b"color:",
    b"0",
    b"#",
]
_CSS += [b"{display:none}", b"{color:white}", b"{background:rgb(#,#,#)}", b"font:", b"background:", b"url("]
_PAGE = b"<p class=a><b>x</b>" * 2000

_NAMES = (
    "From To Subject Received Reply-To Message-ID List-Id Content-Type Authentication-Results Return-Path"
)
PLACES = [
    *((b"%s: %%s\n\nHi" % name.encode(), _FIELD) for name in _NAMES.split()),
    (_MIXED + b'--b\nContent-Type: a/b; name="%s\n\nHi', _FIELD),
    *[(place, _LINES) for place in (b"%s", b"From: a@b\n%s\n\nHi", _MIXED + b"--b\n%s")],
    *[(_MIXED + b"--b\n%s", _PARTS), (b"%s", _PARTS)] * 4,
    *(
        (b"Content-Type: text/plain; charset=%s\n\n%%s" % it, _TEXT)
        for it in (b"utf-8", b"utf-7", b"utf-16", b"cp1253", b"none")
    ),
    *((b"Content-Transfer-Encoding: %s\n\n%%s" % it, _TEXT) for it in (b"base64", b"quoted-printable")),
    *((b"Content-Type: %s\n\n%%s" % it, _TEXT) for it in (b"text/calendar", b"multipart/mixed")),
    (b"Content-Type: application/pkcs7-mime\n\n" + _SIGNED + b"%s", _TEXT),
    *[(_HTML + b"%s", _TAGS)] * 6,
    (_HTML + b"<p>" + b"".join(b"<b a=%d>" % n for n in range(400)) + b"%s", _TAGS),
    (_HTML + b"<style>.a *,p b{color:#fff}</style><a href=//a.test>%s", _TAGS),
    *[(b"Content-Type: image/svg+xml\n\n%s", _TAGS)] * 2,
    *[(_HTML + _PAGE + b"<style>%s", _CSS), (_HTML + b"<p><b style='%s'>" + b"<p>x" * 7000, _CSS)] * 2,
]


def generated(seed, size):
    """A description and a message."""
    chance = random.Random(seed)
    place, fragments = chance.choice(PLACES)
    units = [b"".join(chance.choices(fragments, k=chance.randint(1, 3))) for _ in range(chance.randint(1, 2))]
    filling = b""
    for unit in units:
        count = size // len(units) // len(unit) + 1
        numbered = min(count, 30_000) if b"#" in unit else 0
        filling += b"".join(unit.replace(b"#", b"%d" % n) for n in range(numbered)) + unit * (
            count - numbered
        )
    return f"{place[:70]} {[unit[:120] for unit in units]}", place.replace(b"%s", filling[:size])


def known(words):
    """Messages that have hurt a parser, by name. Each holds the `words`."""
    text = words + b"\nmore words here" * 500_000
    inner = b"Content-Type: message/rfc822\n\n" * 250 + b"\n" + text[:4_000_000]
    packed = base64.encodebytes(gzip.compress(b"<svg><text>" + words + b" " * 50_000_000, 1))
    yield "nested messages", b"Content-Type: message/rfc822\n\n" * 250 + b"\n" + text
    yield (
        "nested in base64",
        (b"Content-Type: message/global\nContent-Transfer-Encoding: base64\n\n" + base64.encodebytes(inner)),
    )
    yield (
        "nested multiparts",
        (
            b"".join(b"Content-Type: multipart/mixed; boundary=%d\n\n--%d\n" % (n, n) for n in range(250))
            + b"\n"
            + text
        ),
    )
    yield "empty parts", _MIXED + b"--b\n\n" + words + b"\n--b\n\n" * 1_200_000
    yield (
        "unclosed words",
        _MIXED + b'--b\nContent-Type: text/plain; name="' + b" =?" * 80_000 + b'"\n\n' + words,
    )
    yield "endless header", b"X-Spam-Flag: YES\na:\n" * 400_000 + b"\n" + words
    for name, filling in (("NULs in HTML", b"\0"), ("quotes in a tag", b'"'), ("paragraphs", b"<p>")):
        wide = "\U0001f600".encode()
        yield (
            name,
            _HTML + words + wide + b"<a " + (filling * 380_000)[:380_000] + b"><p>" + filling * 500_000,
        )
    yield "packed SVG", b"Content-Type: image/svg+xml\nContent-Transfer-Encoding: base64\n\n" + packed


_VALUES = (
    "0 1px .5em 1e9 -9999px 5% 9. none hidden white #fff #12345 #abcd rgb( hsl( 400 , / ) url( é ² !important"
)
_VALUES += " inherit transparent rect(0,0,0,0) absolute /* */ \\ \" '"
_PROPERTIES = (
    "color background font font-size height width overflow opacity display visibility left clip position"
)
_ELEMENTS = "a b p font table td img svg style template select frameset body html math textarea"
_ATTRIBUTES = "color bgcolor text size hidden background href src alt width class id"
_SELECTORS = "a p * .x #x .1 .- p.x > , : @media screen ( { } é"


def damaged(seed, samples):
    """One of the samples, or a page with odd styles, with bytes put in and taken out."""
    chance = random.Random(seed)

    def some(words, most, joint=""):
        return joint.join(chance.choices(words.split(), k=chance.randint(1, most)))

    def style():
        return ";".join(f"{some(_PROPERTIES, 1)}:{some(_VALUES, 5, chance.choice(' ,'))}" for _ in range(3))

    page = f"<style>{some(_SELECTORS, 3, ' ')}{{{style()}}}</style>" + "".join(
        f'<{some(_ELEMENTS, 1)} {some(_ATTRIBUTES, 1)}="{some(_VALUES + " x", 1)}"'
        f' class=x style="{style()}">word'
        for _ in range(8)
    )
    kind = chance.choice([_HTML, _HTML, b"Content-Type: image/svg+xml\n\n"])
    raw = chance.choice([kind + page.encode(), chance.choice(samples)])
    for _ in range(chance.randint(0, 12)):
        at = chance.randint(0, min(len(raw), chance.choice([1500, len(raw)])))
        bytes_put_in = chance.choice([*chance.choice(PLACES)[1], chance.randbytes(4)]).replace(b"#", b"1")
        raw = raw[:at] + bytes_put_in + raw[at + chance.choice([0, 0, 5]) :]
    return raw


def samples():
    """A small message for each place."""
    return [generated(seed, 200)[1][:5000] for seed in range(100)]


class Cost(NamedTuple):
    seconds: float
    memory: int
    """Bytes, besides those of the message."""
    text: str
    """The start of what was read."""

    def is_within_limits(self, size):
        return self.seconds <= MOST_SECONDS and self.memory <= 3 * size + 30_000_000


def scanner():
    """One with the bundled plugins, which has already imported all that it needs."""
    plugins = {
        "links": {"protected": ["example.org"]},
        "attachments": {},
        "authentication": {"hosts": ["mx.test"]},
    }
    made = Scanner(Filter(Settings(plugins=plugins)), bytes(32))
    judged_text(
        made,
        _MIXED
        + b"--b\n"
        + _HTML
        + b"<a href=//a.test style=color:red>\n--b\nContent-Type: image/svg+xml\n\na",
    )
    return made


def cost(scanner, raw):
    """Of judging and tagging it, in a process of its own under caps. None if that process failed."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            ctypes.CDLL(None).malloc_trim(0)  # Or memory that the parent freed would be used unseen.
            now = psutil.Process().memory_info()
            for limit, most in ((resource.RLIMIT_AS, now.vms + (1 << 30)), (resource.RLIMIT_CPU, 5)):
                resource.setrlimit(limit, (most, most))
            with open("/proc/self/clear_refs", "w") as peak:
                peak.write("5")
            began = time.process_time()
            text = judged_text(scanner, raw)
            seconds = time.process_time() - began
            with open("/proc/self/status") as status:
                most = next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))
            os.write(writing, pickle.dumps(Cost(seconds, most - now.rss, text)))
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        answer = pipe.read()
    os.waitpid(child, 0)
    return pickle.loads(answer) if answer else None


def fresh_cost(raw):
    """For a newly started process. In an old one, the peak of memory depends on the holes in its heap."""
    return cost(_own_scanner(), raw)


_own_scanner = functools.cache(scanner)


def judged_text(scanner, raw):
    message = Message(raw)
    [[action]] = complete(scanner.judge([Mail(message, Envelope("smtp"), [None])]))
    assert action.verdict and sum(map(len, action.splice(raw))) > 0
    return "".join(text[:200] for text in message.content.texts[:3])
