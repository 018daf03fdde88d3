"""A parser is made to fail on marked pages, as a bug in it would."""

import asyncio
import socket
from contextlib import suppress

import psutil
import pytest

from spamd.envelope import Envelope
from spamd.filter.filter import Filter
from spamd.filter.scanner import Scanner
from spamd.mail import isolation
from spamd.mail.markup import HTML
from spamd.mail.message import Message
from spamd.settings.root import Settings
from tests.running import ANY_PORT, eventually
from tests.web.client import WebDaemon

FAULTS = """
import ctypes, os, sys, time
if "spamd.mail.markup" in sys.orig_argv:
    import turbohtml

    def parse(source, real=turbohtml.parse, **options):
        if "CRASH" in source:
            ctypes.string_at(0)
        if "SPIN" in source:
            sum(range(10**12))
        if "GROW" in source:
            bytearray(10**9)
        if "STALL" in source:
            open(__file__ + ".%d" % os.getpid(), "w").close()
            time.sleep(100)
        return real(source, **options)

    turbohtml.parse = parse
"""


def page(words, size=0):
    return b"From: a@example.org\nContent-Type: text/html\n\n<p>" + words + b"\nmore" * size


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def parsers(parent=None):
    found = []
    for child in psutil.Process(parent).children():
        with suppress(psutil.NoSuchProcess):
            found += [child] if "spamd.mail.markup" in child.cmdline() else []
    return found


def kill(children):
    """A child that dies with a message in hand costs that message, so this waits until they are gone."""
    for child in children:
        child.kill()
    eventually(lambda: not any(map(is_alive, children)))


@pytest.fixture
def faulty(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(FAULTS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.parametrize(
    ("fault", "cause"), [(b"CRASH", "status -11"), (b"SPIN", "too long"), (b"GROW", "too much memory")]
)
def test_a_failure_names_its_cause_and_the_next_message_is_read(faulty, fault, cause):
    with isolation.isolated():
        with pytest.raises(isolation.ParserError, match=cause):
            _ = Message(page(fault)).content
        assert Message(page(b"Hi", 100_000)).content.texts[0].split() == ["Hi"] + ["more"] * 100_000
    assert not parsers()


@pytest.mark.parametrize("allocator", ["mimalloc", "malloc"])
def test_html_is_read_whichever_allocator_the_daemon_was_given(allocator, monkeypatch):
    monkeypatch.setenv("PYTHONMALLOC", allocator)
    with isolation.isolated():
        assert Message(page(b"Hi", 50_000)).content.texts[0].split() == ["Hi"] + ["more"] * 50_000


def test_other_mail_is_judged_while_a_parser_hangs(faulty, tmp_path):
    async def scan():
        scanner = Scanner(Filter(Settings()), bytes(32))

        async def verdict(raw):
            return (await scanner.scan(raw, Envelope("smtp"), [None]))[0].verdict

        assert await verdict(page(b"Hi"))
        stalled = asyncio.create_task(verdict(page(b"STALL")))
        await asyncio.to_thread(eventually, lambda: list(tmp_path.glob("sitecustomize.py.*")))
        assert all(await asyncio.gather(*[verdict(page(b"Hi", size)) for size in (0, 0, 50_000)]))
        assert not stalled.done()
        while not stalled.done():  # A thread may be trying it once more.
            kill(parsers())
            await asyncio.wait([stalled], timeout=1)
        assert stalled.result() is None
        assert await verdict(page(b"Hi"))

    with isolation.isolated():
        asyncio.run(scan())


def test_a_crash_costs_one_message_its_tags_in_every_way_in(faulty, tmp_path):
    with WebDaemon(tmp_path, spamc=ANY_PORT, maildir=tmp_path / "Maildir") as daemon:
        for raw in (page(b"CRASH"), page(b"CRASH", 50_000)):
            daemon.send(raw)
        assert [b"X-Spam-Status" in path.read_bytes() for path in daemon.inbox()] == [False, False]
        daemon.await_log("stays unjudged: ParserError")  # By the watcher.

        with socket.create_connection(daemon.addresses["spamc"]) as sock:
            raw = page(b"CRASH")
            sock.sendall(b"TELL SPAMC/1.5\r\nSet: local\r\nMessage-class: spam\r\n")
            sock.sendall(b"Content-length: %d\r\n\r\n%s" % (len(raw), raw))
            assert int(sock.recv(1000).split()[1]) != 0
        for call in ("explain", "teach?label=spam"):
            answer = daemon.request(f"/api/{call}", raw)
            assert answer.status >= 400 and "parser failed" in answer.text

        kill(parsers(daemon.process.pid))
        daemon.send(page(b"Hi"))
        assert b"X-Spam-Status" in daemon.inbox()[-1].read_bytes()
        left = parsers(daemon.process.pid)
        daemon.kill()
        eventually(lambda: not any(map(is_alive, left)))


def test_threads_share_the_loops_parser_unless_their_pages_are_large():
    def is_read_promptly():
        with suppress(isolation.BusyError):
            return isolation.parse([[(HTML, b"Hi", "")]], promptly=True)

    with isolation.isolated():
        eventually(is_read_promptly)
        assert Message(page(b"Hi")).content.texts[0].split() == ["Hi"]
        assert len(parsers()) == 1
        assert Message(page(b"Hi", 150_000)).content.texts
        assert len(parsers()) == 2
