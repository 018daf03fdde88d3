"""Mail through the real daemon, while it is killed and its next hop goes down, stalls and refuses.

The clients behave as an MTA does: they try again after a 4xx or a broken connection, and bounce on a 5xx.
The run fails unless every message that got 250 was delivered intact, and only those were bounced whose
recipient the next hop refused. A message may arrive twice, as always in SMTP when the last reply is lost.
"""

import argparse
import random
import re
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tests import mailbag
from tests.running import Daemon, eventually
from tests.servers.client import Client, crlf
from tests.servers.proxying import untagged
from tests.servers.sink import HANG_UP, STALL, Sink

RELAY_SECONDS = 2.0
UNKNOWN_EVERY = 97
"""One message in so many is for a recipient whom the next hop refuses for good."""

_ALWAYS = {"RCPT TO:<unknown": "550 5.1.1 No such user"}
_FAULTS = (
    None,  # It is down.
    {".": "452 4.3.1 Full"},
    {".": STALL},
    {"RCPT": "421 4.3.2 Closing", "greeting": "554 5.3.2 No service"},
    {".": HANG_UP},
    {"MAIL": STALL},
)


class Tally(NamedTuple):
    accepted: int
    rightly_bounced: int
    kills: int
    retries: int
    duplicates: int
    lost: int
    damaged: int
    wrongly_bounced: int

    @property
    def failed(self) -> bool:
        return bool(self.lost or self.damaged or self.wrongly_bounced)


def message(n: int) -> bytes:
    """Every hundredth is large, so that kills also fall in the middle of a message."""
    written = (mailbag.spam if n % 2 else mailbag.ham)(n, headers=[f"X-Number: {n}"])
    return crlf(written + b".\n..dots, and \xe9ight bits\n" * (10_000 if n % 100 == 0 else 1))


def is_unknown(n: int) -> bool:
    return n % UNKNOWN_EVERY == 0


class Senders:
    def __init__(self, address: tuple[str, int], count: int) -> None:
        self.codes: dict[int, str] = {}
        self.retries: list[int] = []
        self.stopped = False
        self._address = address
        self._numbers = iter(range(count))

    def await_answers(self, count: int) -> None:
        eventually(lambda: len(self.codes) >= count, 300, "mail has stopped flowing")

    def send(self) -> None:
        """One connection's share of the mail."""
        n = next(self._numbers, None)
        while n is not None and not self.stopped:
            with suppress(OSError, AssertionError), Client(self._address) as client:
                while n is not None:
                    [code] = client.send(message(n), "unknown@t.test" if is_unknown(n) else "a@t.test")
                    if not code.startswith(("2", "5")):
                        break
                    self.codes[n], n = code, next(self._numbers, None)
            if n is not None:
                self.retries.append(n)
                time.sleep(random.uniform(0.1, 0.3))


def mishaps(daemon: Daemon, sink: Sink, kills: int) -> Iterator[Callable[[], None]]:
    """Kills, each followed by one of the next hop's faults."""

    def kill() -> None:
        daemon.kill()
        daemon.start()

    def fail(script: dict[str, str] | None) -> None:
        if script is None:
            sink.go_down()
            time.sleep(0.5)
            sink.come_up()
        else:
            sink.script = script | _ALWAYS
            time.sleep(0.5)
            sink.script = _ALWAYS

    for n in range(kills):
        yield kill
        yield partial(fail, _FAULTS[n % len(_FAULTS)])


def run(folder: Path, count: int, connections: int, kills: int, lmtp: bool = False) -> Tally:
    with (
        Sink(lmtp) as sink,
        Daemon(folder, relay=sink.url, network={"relay_seconds": RELAY_SECONDS}) as daemon,
        ThreadPoolExecutor(connections) as pool,
    ):
        sink.script = _ALWAYS
        senders = Senders(daemon.addresses["smtp"], count)
        for _ in range(connections):
            pool.submit(senders.send)
        try:
            for n, mishap in enumerate(mishaps(daemon, sink, kills), 1):
                senders.await_answers(count * n // (2 * kills + 2))
                mishap()
            senders.await_answers(count)
        finally:
            senders.stopped = True
    return _tally(senders, [mail.message for mail in sink.mail], kills)


def _tally(senders: Senders, delivered: list[bytes], kills: int) -> Tally:
    numbers = [re.search(rb"X-Number: (\d+)", each) for each in delivered]
    intact = Counter(
        int(number[1])
        for number, each in zip(numbers, delivered, strict=True)
        if number and untagged(each) == message(int(number[1]))
    )
    accepted = {n for n, code in senders.codes.items() if code == "250"}
    bounced = senders.codes.keys() - accepted
    return Tally(
        accepted=len(accepted),
        rightly_bounced=sum(map(is_unknown, bounced)),
        kills=kills,
        retries=len(senders.retries),
        duplicates=intact.total() - len(intact),
        lost=len(accepted - intact.keys()),
        damaged=len(delivered) - intact.total(),
        wrongly_bounced=sum(not is_unknown(n) for n in bounced),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=20_000)
    parser.add_argument("--connections", type=int, default=50)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--lmtp", action="store_true", help="The next hop speaks LMTP.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        tally = run(Path(folder), given.messages, given.connections, given.kills, given.lmtp)
    for name, number in tally._asdict().items():
        print(f"{name.replace('_', ' '):16} {number:7,}")
    sys.exit(tally.failed)


if __name__ == "__main__":
    main()
