"""Run a command under the seccomp filters that systemd would build from our unit: sandbox.py COMMAND..."""

import ctypes
import errno
import os
import re
import socket
import stat
import subprocess
import sys
from pathlib import Path

UNIT = (Path(__file__).parents[2] / "systemd/spamd-3lm.service").read_text()

# From <seccomp.h>.
_ALLOW, _ERRNO = 0x7FFF0000, 0x50000
_EQUAL, _MASKED_EQUAL = 4, 7
_MODE_ARGUMENT = {"chmod": 1, "fchmod": 1, "fchmodat": 2, "mkdir": 1, "mkdirat": 2, "creat": 1, "openat": 3}


class Comparison(ctypes.Structure):
    _fields_ = (("arg", ctypes.c_uint), ("op", ctypes.c_int), ("a", ctypes.c_uint64), ("b", ctypes.c_uint64))


def setting(name):
    return re.findall(f"^{name}=(.*)", UNIT, re.MULTILINE)


def allowed_calls():
    """As in systemd.exec(5): the first line is an allow list, and later ones add to it or take from it."""
    listing = subprocess.check_output(
        ["systemd-analyze", "syscall-filter"], text=True, stderr=subprocess.DEVNULL
    )
    groups = dict(re.findall(r"^(@\S+)\n((?: .*\n)+)", re.sub(r"(?m)^ *#.*\n", "", listing), re.MULTILINE))

    def calls(names):
        return {
            call for name in names.split() for call in (calls(groups[name]) if name[0] == "@" else [name])
        }

    allowed = calls("@default")
    for line in setting("SystemCallFilter"):
        allowed = allowed - calls(line[1:]) if line[0] == "~" else allowed | calls(line)
    return allowed


def load(default, rules):
    """Each rule is an action, a system call, and comparisons of its arguments."""
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.seccomp_init(default))
    for action, call, *comparisons in rules:
        if (number := library.seccomp_syscall_resolve_name(call.encode())) >= 0:
            array = (Comparison * len(comparisons))(*comparisons)
            assert library.seccomp_rule_add_array(context, action, number, len(array), array) == 0, call
    assert library.seccomp_load(context) == 0


def confine():
    allowed, rules = allowed_calls(), []
    [families] = setting("RestrictAddressFamilies")
    for family in set(range(1, 46)) - {getattr(socket, name) for name in families.split()}:
        rules.append((_ERRNO | errno.EAFNOSUPPORT, "socket", Comparison(0, _EQUAL, family)))
    if setting("RestrictSUIDSGID") == ["yes"]:
        for call, place in _MODE_ARGUMENT.items():
            creates = [Comparison(2, _MASKED_EQUAL, os.O_CREAT, os.O_CREAT)] * (call == "openat")
            for bit in (stat.S_ISUID, stat.S_ISGID):
                rules.append(
                    (_ERRNO | errno.EPERM, call, *creates, Comparison(place, _MASKED_EQUAL, bit, bit))
                )
    load(_ALLOW, rules)
    [refusal] = setting("SystemCallErrorNumber")
    load(_ERRNO | getattr(errno, refusal), [(_ALLOW, call) for call in allowed])
    os.umask(int(setting("UMask")[0], 8))


if __name__ == "__main__":
    confine()
    os.execv(sys.argv[1], sys.argv[1:])
