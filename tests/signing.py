"""Signed mail for tests: by OpenDKIM, which shares no code with our verifier, and ARC seals by dkimpy."""

import atexit
import functools
import re
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import dkim

from tests import needs
from tests.nameserver import txt
from tests.running import eventually

_LEADING_SPACE = 0x100000
_CONFIG = """
Mode s
Socket local:{folder}/socket
KeyTable {folder}/keys
SigningTable refile:{folder}/senders
SenderHeaders X-Signer
Canonicalization {form}
SignatureAlgorithm {kind}-sha256
RequireSafeKeys no
Nameservers 127.0.0.1
"""


@functools.cache
def _key():
    """One key serves every domain. Returns it, and its record."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([needs.program("opendkim-genkey"), "-D", folder, "-b", "2048", "-s", "s"], check=True)
        record = "".join(re.findall(r'"([^"]*)"', Path(folder, "s.txt").read_text()))
        return Path(folder, "s.private").read_bytes(), record


def key_records(*domains):
    """For a `Nameserver`."""
    return {f"s._domainkey.{domain}": [txt(_key()[1])] for domain in domains}


def crlf(raw):
    return raw.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")


def signed(raw, domain, form="relaxed/relaxed", key=None):
    """With CRLF line ends; by RSA, or an Ed25519 `key`. This plays the mail server to the milter."""
    header, _, body = crlf(raw).partition(b"\r\n\r\n")
    fields = [b"X-Signer: a@" + domain.encode(), *re.split(rb"\r\n(?![ \t])", header)]
    packets = [b"Clocalhost\x004\0\x19127.0.0.1\0", b"M<>\0", b"R<a@t.test>\0"]
    packets += [b"L" + field.replace(b"\r\n", b"\n").replace(b":", b"\0", 1) + b"\0" for field in fields]
    packets += [b"N", *(b"B" + body[at : at + 65535] for at in range(0, len(body), 65535))]
    with socket.socket(socket.AF_UNIX) as milter, milter.makefile("rb") as replies:

        def ask(packet):
            milter.sendall(len(packet).to_bytes(4) + packet)
            return replies.read(int.from_bytes(replies.read(4)))

        milter.connect(_opendkim(form, key))
        ask(b"O" + b"".join(n.to_bytes(4) for n in (6, 0x1FF, _LEADING_SPACE | 0x7F)))
        for packet in packets:
            assert ask(packet) == b"c", packet
        name, value, _ = ask(b"E")[5:].split(b"\0")
    return crlf(name + b":" + value + b"\n" + raw)


@functools.cache
def _opendkim(form, ed25519_key):
    """The socket of one that signs for the domain in X-Signer. It runs as long as this process."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    for name, text in (
        ("key", (ed25519_key or _key()[0]).decode()),
        ("keys", f"key %:s:{folder}/key\n"),
        ("senders", "* key\n"),
        ("conf", _CONFIG.format(folder=folder, form=form, kind="ed25519" if ed25519_key else "rsa")),
    ):
        (folder / name).write_text(text)
    process = subprocess.Popen([needs.program("opendkim"), "-f", "-x", folder / "conf"])
    atexit.register(lambda: (process.kill(), process.wait()))

    def listens():
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(folder / "socket")) == 0

    eventually(listens, what="opendkim")
    return str(folder / "socket")


def signed_by_dkimpy(raw, domain, **options):
    """For signatures with unusual options."""
    return dkim.sign(crlf(raw), b"s", domain.encode(), _key()[0], **options) + crlf(raw)


def sealed(raw, domain, results):
    raw = crlf(f"Authentication-Results: {domain}; {results}\n".encode() + raw)
    return b"".join(dkim.arc_sign(raw, b"s", domain.encode(), _key()[0], domain.encode())) + raw
