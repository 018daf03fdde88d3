"""Debian's SpamAssassin spamd, with its local tests only."""

from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from benchmarks.peers.isolation import free_port, server


@contextmanager
def running() -> Iterator[tuple[tuple[str, int], psutil.Process]]:
    port = free_port()
    options = ["--local", "--nouser-config", "--username=nobody", "--syslog=stderr", "--max-children=2"]
    with server(["/usr/sbin/spamd", *options, f"--listen=127.0.0.1:{port}"], port) as process:
        yield ("127.0.0.1", port), process
