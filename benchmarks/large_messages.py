"""How long one large message holds up the real daemon's other connections, through each way in.

While the message goes through, another connection sends NOOP after NOOP. Its longest wait is reported.
Messages that are built to be costly follow, by SMTP.
"""

import argparse
import base64
import random
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from spamd.milter.packets import packet
from tests import mailbag
from tests.mail import costly
from tests.running import ANY_PORT, Daemon, eventually
from tests.servers.client import Client, crlf
from tests.servers.listening import connect
from tests.servers.sink import Sink

Address = tuple[str, int]

_MIME = ["MIME-Version: 1.0", "Content-Type: multipart/mixed; boundary=b"]
_PARTS = "--b\n\nThe slides.\n--b\nContent-Type: application/pdf\nContent-Transfer-Encoding: base64\n"


def message(megabytes: int) -> bytes:
    attachment = base64.encodebytes(random.Random(1).randbytes(megabytes * 730_000))
    return crlf(mailbag.compose(_PARTS, headers=_MIME) + attachment + b"--b--\n")


def by_smtp(address: Address, raw: bytes) -> None:
    with Client(address) as client:
        assert client.send(raw) == ["250"]


def by_spamc(address: Address, raw: bytes) -> None:
    with connect(address) as sock, sock.makefile("rb") as answer:
        sock.sendall(b"PROCESS SPAMC/1.5\r\nContent-length: %d\r\n\r\n%s" % (len(raw), raw))
        assert answer.read().endswith(raw)


def by_milter(address: Address, raw: bytes) -> None:
    header, _, body = raw.partition(b"\r\n\r\n")
    packets = [packet(b"L", line.replace(b": ", b"\0", 1) + b"\0") for line in header.splitlines()]
    packets += [packet(b"B", body[start : start + 65535]) for start in range(0, len(body), 65535)]
    with connect(address) as sock, sock.makefile("rb") as answer:
        sock.sendall(b"".join([*packets, packet(b"E"), packet(b"Q")]))
        assert b"X-Spam-Status" in answer.read()


def longest_wait(address: Address, until: Path) -> float:
    """Run in a process of its own, so that the sender's work is not counted."""
    longest = 0.0
    with Client(address) as client:
        until.touch()
        while until.exists():
            start = time.perf_counter()
            client.say("NOOP")
            longest = max(longest, time.perf_counter() - start)
            time.sleep(0.002)
    return longest


def measure(name: str, daemon: Daemon, way: str, send: Callable[[Address, bytes], None], raw: bytes) -> None:
    probing = daemon.folder / "probing"
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        longest = pool.submit(longest_wait, daemon.addresses["smtp"], probing)
        eventually(probing.exists)
        try:
            send(daemon.addresses[way], raw)
        finally:
            probing.unlink()
        print(f"{name:20} {longest.result() * 1000:5.0f} ms", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=50)
    raw = message(parser.parse_args().megabytes)
    with tempfile.TemporaryDirectory() as folder, Sink() as sink:
        with Daemon(Path(folder, "relay"), relay=sink.url, milter=ANY_PORT, spamc=ANY_PORT) as daemon:
            measure("SMTP, relayed", daemon, "smtp", by_smtp, raw)
            measure("milter", daemon, "milter", by_milter, raw)
            measure("spamc", daemon, "spamc", by_spamc, raw)
            for name, hostile in costly.known(b"Hi"):
                measure(name, daemon, "smtp", by_smtp, crlf(hostile + b"\n"))
        with Daemon(Path(folder, "local")) as daemon:
            measure("SMTP, into a Maildir", daemon, "smtp", by_smtp, raw)


if __name__ == "__main__":
    main()
