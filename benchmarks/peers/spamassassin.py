"""Debian's SpamAssassin spamd, with its local tests only."""

import re
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import psutil

from benchmarks.peers.isolation import free_port, server

_OPTIONS = ("--local", "--nouser-config", "--username=nobody", "--syslog=stderr", "--max-children=2")
_BAYES = ("bayes_auto_learn 0", "bayes_min_ham_num 1", "bayes_min_spam_num 1")


class SpamAssassin:
    name = "SpamAssassin, local rules and Bayes"

    def __init__(self, port: int, process: psutil.Process) -> None:
        self.address = ("127.0.0.1", port)
        self.process = process
        self.used_bayes = False

    @classmethod
    @contextmanager
    def running(cls) -> Iterator[Self]:
        """Its Bayes classifier takes part once it has been taught a message of each class."""
        port = free_port()
        with tempfile.TemporaryDirectory() as folder:
            Path(folder).chmod(0o777)
            lines = [f"--cf={line}" for line in (*_BAYES, f"bayes_path {folder}/bayes")]
            command = ["/usr/sbin/spamd", *_OPTIONS, "--allow-tell", f"--listen=127.0.0.1:{port}", *lines]
            with server(command, port) as process:
                yield cls(port, process)

    def judge(self, raw: bytes) -> tuple[bool, float]:
        answer = self._ask("SYMBOLS", "", raw)
        self.used_bayes |= b"BAYES_" in answer
        found = re.search(rb"Spam: (\w+) ; (\S+) /", answer)
        assert found, answer
        return found[1] == b"True", float(found[2])

    def learn(self, raw: bytes, spam: bool) -> None:
        self._ask("TELL", f"Message-class: {'spam' if spam else 'ham'}\r\nSet: local\r\n", raw)

    def _ask(self, verb: str, fields: str, raw: bytes) -> bytes:
        with socket.create_connection(self.address) as sock, sock.makefile("rb") as answer:
            sock.sendall(f"{verb} SPAMC/1.5\r\n{fields}Content-length: {len(raw)}\r\n\r\n".encode() + raw)
            return answer.read()
