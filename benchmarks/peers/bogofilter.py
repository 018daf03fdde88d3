"""Debian's bogofilter, on a word list of its own."""

import subprocess
from pathlib import Path


class Bogofilter:
    name = "bogofilter"

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.command = ["bogofilter", "--no-config-file", "-d", str(folder)]

    def judge(self, raw: bytes) -> tuple[bool, float]:
        """Its "unsure" goes to the Inbox. With no word list yet it fails, and the message passes."""
        done = subprocess.run([*self.command, "-TT"], input=raw, capture_output=True)
        return done.returncode == 0, float(done.stdout or 0.5)

    def learn(self, raw: bytes, spam: bool) -> None:
        subprocess.run([*self.command, "-s" if spam else "-n"], input=raw, capture_output=True, check=True)
