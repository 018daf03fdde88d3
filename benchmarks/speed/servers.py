"""Each of our listeners beside Rspamd and SpamAssassin, taking turns on the same messages."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

from benchmarks.peers.isolation import cpu, family
from benchmarks.peers.rspamd import Rspamd
from benchmarks.peers.spamassassin import SpamAssassin
from benchmarks.speed import clients
from tests.running import ANY_PORT
from tests.servers.sink import Sink
from tests.web.client import WebDaemon

CONNECTIONS = 4
ROUNDS = 5
CORPUS = "The corpus"
_CORPUS_PASSES = 4
"""Five rounds leave a ratio unsure by a tenth, and this one is the headline."""
OURS = {
    "SMTP proxy": ("smtp", clients.Smtp),
    "LMTP proxy": ("lmtp", clients.Lmtp),
    "SMTP, a connection each": ("smtp", clients.SmtpAnew),
    "milter": ("milter", clients.Milter),
    "spamc": ("spamc", clients.Spamc),
    "HTTP": ("web", clients.Http),
}
_RSPAMD, _SPAMASSASSIN = "Rspamd, Bayes only", "SpamAssassin"


class Target(NamedTuple):
    processes: list[psutil.Process]
    client: Any
    arguments: tuple[Any, ...]


def load(target: Target, mail: Sequence[bytes]) -> list[float]:
    """CPU a message in ms, messages a second, p50 and p99 in ms, and memory in MB."""
    requests = iter([target.client.prepare(raw) for raw in mail])

    def converse(_: int) -> list[float]:
        latencies = []
        with closing(target.client(*target.arguments)) as client:
            for request in requests:
                began = time.perf_counter()
                client.ask(request)
                latencies.append(time.perf_counter() - began)
        return latencies

    spent, began = cpu(target.processes), time.perf_counter()
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        latencies = np.concatenate(list(pool.map(converse, range(CONNECTIONS))))
    seconds = time.perf_counter() - began
    time.sleep(1.2)  # Work that is put off, such as storing the history, counts too.
    memory = sum(process.memory_full_info().pss for process in family(target.processes)) / 1e6
    p50, p99 = 1000 * np.percentile(latencies, [50, 99])
    return [1000 * (cpu(target.processes) - spent) / len(mail), len(mail) / seconds, p50, p99, memory]


def compare(
    targets: dict[str, Target], mail: Sequence[bytes], passes: int, after_each: Callable[[], None]
) -> None:
    """Each round of a pass has messages of its own. A server is compared with Rspamd within each round."""
    measured = defaultdict(list)
    for turn in range(passes * ROUNDS):
        share = mail[turn % ROUNDS :: ROUNDS]
        for name, target in targets.items():
            if name != _SPAMASSASSIN:
                measured[name].append(load(target, share))
            elif turn < ROUNDS:  # It is a hundred times slower, so it is timed on a sample.
                measured[name].append(load(target, share[::25]))
            after_each()
    medians = {
        name: [statistics.median(it) for it in zip(*rows, strict=True)] for name, rows in measured.items()
    }
    print("| | CPU, ms | Of Rspamd's | A second | p50, ms | p99, ms | Memory, MB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, (ms, rate, p50, p99, memory) in medians.items():
        pairs = zip(measured[name], measured[_RSPAMD], strict=False)
        share = f"{statistics.median(own[0] / theirs[0] for own, theirs in pairs):.3f}"
        print(
            f"| {name} | {ms:.2f} | {share} | {rate:,.0f} | {p50:.1f} | {p99:.1f} | {memory:.0f} |",
            flush=True,
        )


@contextmanager
def ours(folder: Path, name: str) -> Iterator[tuple[dict[str, Target], Callable[[], None]]]:
    """A daemon that has learned `folder`'s ham/ and spam/, and a call that empties its next hop."""
    with Sink(lmtp=True) as sink:
        ports = dict.fromkeys(("lmtp", "milter", "spamc"), ANY_PORT)
        daemon = WebDaemon(folder / name, relay=sink.url, maildir="", **ports)
        daemon.command("train", "--ham", folder / "ham", "--spam", folder / "spam")
        with daemon:
            own, at = [psutil.Process(daemon.process.pid)], daemon.addresses
            targets = {
                title: Target(own, client, (at[way], daemon.token) if way == "web" else (at[way],))
                for title, (way, client) in OURS.items()
            }
            yield targets, sink.mail.clear


def run(folder: Path, taught: Sequence[tuple[bytes, bool]], sets: dict[str, Sequence[bytes]]) -> None:
    with (
        ours(folder, "daemon") as (targets, forget),
        Rspamd.running(folder / "rspamd") as rspamd,
        SpamAssassin.running() as assassin,
    ):
        for raw, spam in taught:
            rspamd.learn(raw, spam)
        targets[_RSPAMD] = Target(rspamd.processes, clients.RspamdScan, (rspamd.address,))
        targets[_SPAMASSASSIN] = Target([assassin.process], clients.Spamc, (assassin.address,))
        for title, mail in sets.items():
            print(f"\n{title}\n")
            compare(targets, mail, _CORPUS_PASSES if title == CORPUS else 1, forget)


def scale(folder: Path, mail: Sequence[bytes]) -> None:
    print("\n| Workers | CPU, ms | A second | Memory, MB |\n|---|--:|--:|--:|")
    for workers in (1, 2):
        with WebDaemon(folder / "daemon", milter=ANY_PORT, maildir="", listen="", workers=workers) as daemon:
            time.sleep(3)
            target = Target(
                [psutil.Process(daemon.process.pid)], clients.Milter, (daemon.addresses["milter"],)
            )
            ms, rate, _, _, memory = np.median([load(target, mail) for _ in range(3)], axis=0)
        print(f"| {workers} | {ms:.2f} | {rate:,.0f} | {memory:.0f} |", flush=True)
