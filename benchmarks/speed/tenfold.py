"""Each interface at the usual size and at ten times that. The same mail comes again, as other messages."""

import os
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.speed import mail, servers
from benchmarks.speed.commands import SPAMD
from spamd.replay.corpus import Corpus, IndexLine
from spamd.verdict import label

TIMES = 10
_STARTS = 15

Cost = tuple[float, float]
"""Milliseconds of CPU, and megabytes."""


def _heading(title: str) -> None:
    print(f"\n| {title} | CPU, ms | At {TIMES} times | Memory, MB | At {TIMES} times |")
    print("|---|--:|--:|--:|--:|")


def _row(title: str, usual: Cost, tenfold: Cost) -> None:
    print(f"| {title} | {usual[0]:.2f} | {tenfold[0]:.2f} | {usual[1]:.0f} | {tenfold[1]:.0f} |", flush=True)


def of_servers(folder: Path, unseen: Sequence[bytes]) -> None:
    """Each way in gets a daemon of its own. `folder` has the taught mail in ham/ and spam/."""
    _heading(f"{len(unseen):,} messages")
    for n, name in enumerate(servers.OURS):
        with servers.ours(folder, f"tenfold{n}") as (targets, forget):
            passes = []
            for turn in range(TIMES):
                passes.append(servers.load(targets[name], [mail.renewed(raw, turn) for raw in unseen]))
                forget()
        cpu, memory = np.array(passes)[:, [0, -1]].T
        _row(name, (cpu[0], memory[0]), (cpu.mean(), memory[-1]))


def _cost(folder: Path, arguments: str, each_of: int = 1) -> Cost:
    """The CPU of a command with its children, and the memory of the largest of them."""
    command = f"exec /usr/bin/time --format=%M --output=memory {SPAMD} {arguments}"
    began = os.times()
    subprocess.run(command, shell=True, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    seconds = sum(os.times()[2:4]) - sum(began[2:4])
    return 1000 * seconds / each_of, int((folder / "memory").read_text()) * 1024 / 1e6


def _commands(
    folder: Path, path: Path, corpus: Corpus, entries: list[IndexLine], times: int
) -> dict[str, Cost]:
    count = times * len(entries)
    mail.write(folder, corpus, entries, count)
    names = os.path.relpath(path / "full", folder)
    lines = "".join(f"{label(entry.spam)} {names}/{entry.name}\n" for entry in corpus.entries)
    (folder / "index").write_text(lines * times)
    message = shlex.quote(str(next((folder / "ham").iterdir())))

    def start(arguments: str) -> Cost:
        return tuple(np.median([_cost(folder, arguments) for _ in range(_STARTS)], axis=0))

    return {
        "`train`, a file": _cost(folder, "train --state state --ham ham --spam spam", count),
        "`classify`, a file": _cost(folder, "classify --state state ham spam", count),
        "`filter`, on the trained state": start(f"filter --state state < {message}"),
        "`status`, on the trained state": start("status --state state"),
        "`evaluate`, a message": _cost(folder, "evaluate --feedback full index", times * len(corpus.entries)),
    }


def of_commands(folder: Path, path: Path, corpus: Corpus, entries: list[IndexLine]) -> None:
    _heading(f"{len(entries):,} files; the whole corpus")
    usual, tenfold = (_commands(folder / str(times), path, corpus, entries, times) for times in (1, TIMES))
    for title in usual:
        _row(title, usual[title], tenfold[title])
