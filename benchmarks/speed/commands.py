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
from tests.running import Daemon

SPAMD = shlex.quote(str(Path(sys.executable).with_name("spamd")))
_BOGOFILTER = "bogofilter --no-config-file -d words"
_REPLAYED_BY_PEER = 3000
_TURNS = 5
_SMALL_MODEL = 3000


def medians(folder: Path, runs: int, *commands: str, prepare: str = "true") -> list[float]:
    options = ["--style=none", f"--runs={runs}", "--export-json=times.json", f"--prepare={prepare}"]
    subprocess.run(["hyperfine", *options, *commands], cwd=folder, check=True, stderr=subprocess.DEVNULL)
    return [result["median"] for result in json.loads((folder / "times.json").read_text())["results"]]


def _row(title: str, ours: float, peer: str, theirs: float) -> None:
    print(f"| {title} | {ours:.3f} | {peer} | {theirs:.3f} | {theirs / ours:.2f} |", flush=True)


def _training(mail: str) -> list[tuple[str, str]]:
    """Ours and bogofilter's, each with the command that clears its model."""
    theirs = f"find {mail}/ham -type f | {_BOGOFILTER} -nb; find {mail}/spam -type f | {_BOGOFILTER} -sb"
    ours = f"{SPAMD} train --state state --ham {mail}/ham --spam {mail}/spam"
    return [(ours, "rm -rf state"), (theirs, "rm -rf words; mkdir words")]


def _in_turns(folder: Path, *commands: tuple[str, str]) -> list[float]:
    """The machine's speed drifts by more than their difference, so they take turns."""
    turns = [[medians(folder, 1, run, prepare=before)[0] for run, before in commands] for _ in range(_TURNS)]
    return list(map(statistics.median, zip(*turns, strict=True)))


def run(folder: Path, path: Path, corpus: Corpus, count: int) -> None:
    """`folder` has `count` messages in ham/ and spam/, and as many others in unseen/."""
    print("\n| Command | Seconds | Beside | Seconds | Times as fast |\n|---|--:|---|--:|--:|")
    ours, theirs = _in_turns(folder, *_training("."))
    _row(f"`train`, {count:,} files", ours, "`bogofilter -b`", theirs)

    for label in ("ham", "spam"):
        (folder / "few" / label).mkdir(parents=True)
        for file in (folder / label).iterdir():
            if int(file.name) < _SMALL_MODEL:
                (folder / "few" / label / file.name).hardlink_to(file)
    for command, before in _training("few"):
        subprocess.run(f"{before}; {command}", shell=True, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    # bogofilter's exit status is its last verdict.
    judging = (
        f"{SPAMD} classify --state state unseen",
        f"find unseen -type f | {_BOGOFILTER} -bT; test $? -lt 3",
    )
    ours, theirs = _in_turns(folder, *((command, "true") for command in judging))
    _row(f"`classify`, {count:,} files, a model of {_SMALL_MODEL:,}", ours, "`bogofilter -b`", theirs)

    [ours] = medians(folder, 1, f"{SPAMD} evaluate --feedback full {shlex.quote(str(path.resolve()))}")
    sample, began = corpus._replace(entries=corpus.entries[:_REPLAYED_BY_PEER]), time.perf_counter()
    replayed = len(list(replay_peer(Bogofilter(folder / "replay"), sample, Behaviour("full"))))
    theirs = (time.perf_counter() - began) * len(corpus.entries) / replayed
    _row(
        f"`evaluate`, {len(corpus.entries):,} messages", ours, f"bogofilter, scaled from {replayed:,}", theirs
    )

    message, python = min((folder / "unseen").iterdir()), shlex.quote(sys.executable)
    filtering = f"{SPAMD} filter --state state < {message}"
    with Daemon(folder / "daemon", state=folder / "state"):
        ours, theirs = medians(folder, 100, filtering, f"{python} -c pass")
    _row("`filter`, with the daemon", ours, "`python -c pass`", theirs)
    *times, theirs = medians(
        folder, 10, filtering, f"{SPAMD} status --state state", f"{python} -c 'import numpy'"
    )
    for name, ours in zip(("`filter`, alone", "`status`"), times, strict=True):
        _row(name, ours, "`import numpy`", theirs)
