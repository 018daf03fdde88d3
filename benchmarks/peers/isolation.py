"""Peers look things up on the network if they can, so benchmarks with peers run where there is none."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import psutil

from tests.running import eventually


def leave_the_network() -> None:
    """Start this command again in a network namespace that has only loopback."""
    if [name for _, name in socket.if_nameindex()] == ["lo"] or os.environ.get("BENCHMARK_ISOLATED"):
        return
    os.environ["BENCHMARK_ISOLATED"] = "1"
    unshare = ["unshare", "--net"] if os.geteuid() == 0 else ["unshare", "--net", "--map-root-user"]
    os.execvp(
        "unshare",
        [*unshare, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", sys.executable, *sys.orig_argv[1:]],
    )


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as sock:
        return sock.getsockname()[1]


@contextmanager
def server(command: list[str], *ports: int) -> Iterator[psutil.Process]:
    """A process, once it listens on these ports."""

    def listens(port: int) -> bool:
        assert process.poll() is None, f"{command[0]} has ended"
        with socket.socket() as sock:
            return sock.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: all(map(listens, ports)), 120, command[0])
            yield psutil.Process(process.pid)
        finally:
            process.terminate()


def family(processes: Iterable[psutil.Process]) -> list[psutil.Process]:
    return [each for process in processes for each in (process, *process.children(recursive=True))]


def cpu(processes: Iterable[psutil.Process]) -> float:
    """Seconds, with those of their children."""
    return sum(sum(process.cpu_times()[:4]) for process in family(processes))
