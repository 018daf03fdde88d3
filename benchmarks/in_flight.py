"""The memory that many large messages take at once, through every way in, beside the budget."""

import argparse
import http.client
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from itertools import cycle, islice

import psutil

from benchmarks.large_messages import Address, by_milter, by_spamc, message
from spamd.settings.network import Network
from tests.running import ANY_PORT, Daemon
from tests.servers.client import Client
from tests.servers.sink import Sink


def by_smtp(address: Address, raw: bytes) -> None:
    with Client(address) as client:
        client.begin()
        assert client.data(raw + b".\r\n") == ["250"]


def by_http(address: Address, raw: bytes) -> None:
    with closing(http.client.HTTPConnection(*address)) as connection:
        connection.request("POST", "/checkv2", raw)
        assert b'"is_skipped":false' in connection.getresponse().read()


def megabytes(daemon: Daemon) -> float:
    main, total = psutil.Process(daemon.process.pid), 0
    for process in (main, *main.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=60)
    parser.add_argument("--megabytes", type=int, default=20)
    parser.add_argument("--budget", type=int, default=Network().memory_mb)
    given = parser.parse_args()
    raw, ways = (
        message(given.megabytes),
        {"smtp": by_smtp, "milter": by_milter, "spamc": by_spamc, "web": by_http},
    )
    print("| Workers | At rest, MiB | Most added, MiB | Seconds |\n|--:|--:|--:|--:|")
    for workers in (1, 2):
        ports = dict.fromkeys(("milter", "spamc", "web"), ANY_PORT)
        with (
            tempfile.TemporaryDirectory() as folder,
            Sink() as sink,
            Daemon(
                folder, relay=sink.url, workers=workers, network={"memory_mb": given.budget}, **ports
            ) as daemon,
            ThreadPoolExecutor(given.messages) as clients,
        ):
            rest = peak = megabytes(daemon)
            began = time.monotonic()
            sent = [
                clients.submit(ways[way], daemon.addresses[way], raw)
                for way in islice(cycle(ways), given.messages)
            ]
            while wait(sent, 0.01).not_done:
                peak = max(peak, megabytes(daemon))
            for each in sent:
                each.result()
            print(
                f"| {workers} | {rest:.0f} | {peak - rest:.0f} | {time.monotonic() - began:.1f} |", flush=True
            )


if __name__ == "__main__":
    main()
