"""File systems that other machines write to, where the kernel cannot tell us of changes."""

import contextlib
import os
from pathlib import Path

MOUNTINFO = Path("/proc/self/mountinfo")
_REMOTE = ("nfs", "cifs", "smb", "ceph", "fuse.", "gfs", "ocfs", "lustre", "afs", "9p", "virtiofs")


def remote_devices() -> dict[int, str]:
    """The type of each such file system, by its `st_dev`. The format is in proc(5)."""
    found = {}
    with contextlib.suppress(FileNotFoundError):
        for line in MOUNTINFO.read_text(errors="replace").splitlines():
            kind = line.partition(" - ")[2].partition(" ")[0]
            if kind.startswith(_REMOTE):
                found[os.makedev(*map(int, line.split()[2].split(":")))] = kind
    return found
