"""What a test needs from the machine. Where it is missing the test skips, except in CI, where it fails."""

import os
import shutil
from pathlib import Path

import pytest

CORPORA = Path(os.environ.get("SPAMD_CORPORA") or "corpora").resolve()


def need(present, reason):
    if present:
        return
    if os.environ.get("CI"):
        pytest.fail(f"CI must provide this: {reason}")
    pytest.skip(reason)


def program(name):
    """The path of an installed program."""
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    need(path, f"{name} is not installed")
    return path


def root():
    need(os.geteuid() == 0, "only root can start this server")


def corpus(name):
    """The path of a corpus's archive."""
    path = CORPORA / f"{name}.tar.xz"
    need(path.exists(), f"{path.name} is not in the folder that SPAMD_CORPORA names")
    return path
