"""A listener of ours on an event loop of its own, for tests that talk to it with blocking clients."""

import asyncio
import os
import socket
import threading
from concurrent.futures import Future

import uvloop

from tests.running import eventually


class Listening:
    def __init__(self, listener, address=("127.0.0.1", 0), sock=None):
        """`address` is a host and a port, or the path of a Unix socket."""
        self.listener = listener
        self.scanner = listener.scanner
        sock = sock or bound(address)
        self.address = sock.getsockname()
        self.port = self.address[1] if isinstance(self.address, tuple) else None
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.run(listener.start(sock)).result()

    def run(self, coroutine) -> Future:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def begin_to_stop(self):
        stopped = self.run(self.listener.stop())
        eventually(lambda: self.listener.stopping)
        return stopped

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.run(self.listener.stop()).result()
        self.run(asyncio.sleep(0.01)).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


def bound(address=("127.0.0.1", 0)):
    if isinstance(address, tuple):
        return socket.create_server(address, backlog=512)
    return socket.create_server(os.fspath(address), family=socket.AF_UNIX)


def connect(address, source=None):
    if isinstance(address, tuple):
        return socket.create_connection(address, 60, source and (source, 0))
    sock = socket.socket(socket.AF_UNIX)
    sock.settimeout(60)
    sock.connect(os.fspath(address))
    return sock


def free_port():
    with bound() as sock:
        return sock.getsockname()[1]
