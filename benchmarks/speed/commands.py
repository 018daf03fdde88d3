"""Our commands as whole processes, beside bogofilter's and beside Python's own start."""

import json
import shlex
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.peer_accuracy import replay_peer
from benchmarks.peers.bogofilter import Bogofilter
from spamd.replay.corpus import Corpus
from spamd.replay.user import Behaviour

SPAMD = shlex.quote(str(Path(sys.executable).with_name("spamd")))
_BOGOFILTER = "bogofilter --no-config-file -d words"
_REPLAYED_BY_PEER = 3000
_TURNS = 7


def medians(folder: Path, runs: int, *commands: str, prepare: str = "true") -> list[float]:
    options = ["--style=none", f"--runs={runs}", "--export-json=times.json", f"--prepare={prepare}"]
    subprocess.run(["hyperfine", *options, *commands], cwd=folder, check=True, stderr=subprocess.DEVNULL)
    return [result["median"] for result in json.loads((folder / "times.json").read_text())["results"]]


def _row(title: str, ours: float, peer: str, theirs: float) -> None:
    print(f"| {title} | {ours:.3f} | {peer} | {theirs:.3f} | {theirs / ours:.2f} |", flush=True)


def run(folder: Path, path: Path, corpus: Corpus, count: int) -> None:
    """`folder` has `count` messages in ham/ and spam/, and as many others in unseen/."""
    print("\n| Command | Seconds | Beside | Seconds | Times as fast |\n|---|--:|---|--:|--:|")
    training = (
        (f"{SPAMD} train --state state --ham ham --spam spam", "rm -rf state"),
        (
            f"find ham -type f | {_BOGOFILTER} -nb; find spam -type f | {_BOGOFILTER} -sb",
            "rm -rf words; mkdir words",
        ),
    )
    # The two are close, so they take turns: the machine's speed drifts by more than their difference.
    turns = [[medians(folder, 1, run, prepare=before)[0] for run, before in training] for _ in range(_TURNS)]
    ours, theirs = map(statistics.median, zip(*turns, strict=True))
    _row(f"`train`, {count:,} files", ours, "`bogofilter -b`", theirs)

    # bogofilter's exit status is its last verdict.
    judging = f"find unseen -type f | taskset -c 0 {_BOGOFILTER} -bT; test $? -lt 3"
    ours, theirs = medians(folder, 3, f"taskset -c 0 {SPAMD} classify --state state unseen", judging)
    _row(f"`classify`, {count:,} files, one core", ours, "`bogofilter -b`", theirs)

    [ours] = medians(folder, 1, f"{SPAMD} evaluate --feedback full {shlex.quote(str(path.resolve()))}")
    sample, began = corpus._replace(entries=corpus.entries[:_REPLAYED_BY_PEER]), time.perf_counter()
    replayed = len(list(replay_peer(Bogofilter(folder / "replay"), sample, Behaviour("full"))))
    theirs = (time.perf_counter() - began) * len(corpus.entries) / replayed
    _row(
        f"`evaluate`, {len(corpus.entries):,} messages", ours, f"bogofilter, scaled from {replayed:,}", theirs
    )

    message = next((folder / "unseen").iterdir())
    starts = f"{SPAMD} filter --state state < {message}", f"{SPAMD} status --state state"
    *times, theirs = medians(folder, 30, *starts, f"{shlex.quote(sys.executable)} -c 'import numpy'")
    for name, ours in zip(("filter", "status"), times, strict=True):
        _row(f"`{name}`", ours, "`import numpy`", theirs)
