"""The milter with `verify = true` beside Rspamd: `python -m benchmarks.verifying CORPUS`.

The corpus's HTML mail is signed anew by OpenDKIM, for domains that publish SPF and DMARC on a nameserver of
our own. Both filters must report that all three passed. Rspamd has its packaged rules, and no Bayes store.
It runs where there is no network but loopback.
"""

import json
import re
import statistics
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import cycle, islice
from pathlib import Path

import click
import psutil

from benchmarks.peers.isolation import free_port, leave_the_network
from benchmarks.peers.rspamd import packaged
from benchmarks.speed import clients
from benchmarks.speed.servers import Target, load
from spamd.mail.domains import domain_of
from spamd.mail.message import Message
from spamd.mail.splice import splice
from spamd.replay.corpus import open_corpus
from tests.nameserver import Nameserver, txt
from tests.plugged import verifying
from tests.running import ANY_PORT, Daemon
from tests.signing import key_records, signed

_ADDED_ON_ARRIVAL = (
    "DKIM-Signature",
    "DomainKey-Signature",
    "Authentication-Results",
    "Received",
    "Return-Path",
)
_ARC = ("ARC-Seal", "ARC-Message-Signature", "ARC-Authentication-Results")
_ROUND = 1200
_PASSES = (b"spf=pass", b"dkim=pass", b"dmarc=pass")
_SYMBOLS = {"R_SPF_ALLOW", "R_DKIM_ALLOW", "DMARC_POLICY_ALLOW"}

_PEERS = {"Rspamd as packaged": (), "Rspamd without its DNS lists": ("rbl.conf", "asn.conf")}
"""What is turned off in each. Its DNS lists are asked at our nameserver, which lists nothing."""


def _client(n: int) -> str:
    """Each message comes from another host, so neither filter can reuse a result."""
    return f"44.{n // 62500}.{n // 250 % 250}.{n % 250 + 1}"


def _sender(raw: bytes) -> tuple[str, str]:
    """The client, which the first field names, and the domain."""
    client, domain = raw[: raw.index(b"\r\n")].decode().split()[1:]
    return client, domain


class Milter(clients.Milter):
    @staticmethod
    def prepare(raw: bytes) -> bytes:
        client, domain = (it.encode() for it in _sender(raw))
        greeting = clients.packet(b"C", b"out.%s\x004\0\x19%s\0" % (domain, client))
        greeting += clients.packet(b"H", b"out.%s\0" % domain) + clients.packet(b"M", b"<b@%s>\0" % domain)
        return greeting + clients.Milter.prepare(raw).removeprefix(clients.packet(b"M", b"<s@example.org>\0"))

    def ask(self, request: bytes) -> None:
        self._sock.sendall(request)
        changes = b""
        while (reply := self._reply())[:1] in (b"i", b"m"):
            changes += reply
        assert all(it in changes for it in _PASSES), changes


class RspamdScan(clients.RspamdScan):
    @staticmethod
    def prepare(raw: bytes) -> bytes:
        client, domain = _sender(raw)
        envelope = f"IP: {client}\r\nHelo: out.{domain}\r\nHostname: out.{domain}\r\nFrom: b@{domain}\r\n"
        head = f"POST /checkv2 HTTP/1.0\r\n{envelope}Rcpt: a@t.test\r\nContent-Length: {len(raw)}\r\n\r\n"
        return head.encode() + raw

    def ask(self, request: bytes) -> None:
        with clients.connect(self._address) as sock, sock.makefile("rb") as answer:
            sock.sendall(request)
            symbols = json.loads(answer.read().partition(b"\r\n\r\n")[2].decode(errors="replace"))["symbols"]
        assert set(symbols) >= _SYMBOLS, sorted(symbols)


def _mail(path: Path, folder: Path) -> list[tuple[bytes, str]]:
    """The HTML messages with their domains. All of the corpus is also written out, to train on."""
    mail = []
    with open_corpus(path) as corpus:
        for n, entry in enumerate(corpus.entries):
            raw = corpus.read(entry.name)
            (folder / ("spam" if entry.spam else "ham")).mkdir(exist_ok=True)
            (folder / ("spam" if entry.spam else "ham") / str(n)).write_bytes(raw)
            raw = b"".join(splice(raw, (), (*_ADDED_ON_ARRIVAL, *_ARC)))
            message = Message(raw)
            domain, author = domain_of(message.sender), message.first.get(b"from", b"")
            # Rspamd checks no DMARC where it cannot read From.
            plain = re.fullmatch(rb'("[^"]*"|[\w =?+/.-]*)\s*<[\w.+-]+@[\w.-]+\.[a-z]+>\s*', author)
            if b"text/html" in raw and plain and author.count(b"@") == 1 and raw[:1].isalpha():
                mail.append((raw, domain))
    return mail


def _zone(domains: set[str]) -> dict[str, list[str]]:
    zone = {"_spf.sender.test": [txt("v=spf1 ip4:192.0.2.0/24 ip6:2001:db8::/32 ip4:44.0.0.0/8 ~all")]}
    for domain in domains:
        zone[domain] = [txt("v=spf1 include:_spf.sender.test -all")]
        zone[f"_dmarc.{domain}"] = [txt("v=DMARC1; p=reject")]
    return zone | key_records(*domains)


@contextmanager
def _rspamd(folder: Path, nameserver: str, off: tuple[str, ...]) -> Iterator[Target]:
    port = free_port()
    dns = f'dns {{ nameserver = ["{nameserver}"]; }}'
    overrides = {
        "options.inc": f"{dns} local_addrs = []; disable_monitoring = true;",
        "worker-normal.inc": f'bind_socket = "127.0.0.1:{port}"; count = 1; task_timeout = 60s;',
    }
    with packaged(folder, overrides | dict.fromkeys(off, "enabled = false;"), port) as main:
        yield Target([main], RspamdScan, (("127.0.0.1", port),))


@click.command(help=__doc__)
@click.argument("path", metavar="CORPUS", type=click.Path(exists=True, path_type=Path))
@click.option("--rounds", default=3, help="After the first, which fills the caches and is shown apart.")
def main(path: Path, rounds: int) -> None:
    leave_the_network()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        mail = _mail(path, folder)
        with Nameserver(_zone({domain for _, domain in mail})) as nameserver:
            daemon = Daemon(folder / "daemon", listen="", milter=ANY_PORT, **verifying(nameserver))
            daemon.command("train", "--ham", folder / "ham", "--spam", folder / "spam")
            mail = [(signed(raw, domain), domain) for raw, domain in mail]
            with daemon, ExitStack() as stack:
                process = psutil.Process(daemon.process.pid)
                targets = {"spamd": Target([process], Milter, (daemon.addresses["milter"],))}
                for n, (title, off) in enumerate(_PEERS.items()):
                    targets[title] = stack.enter_context(_rspamd(folder / str(n), nameserver.address, off))
                costs = [
                    [load(it, _batch(mail, turn))[0] for it in targets.values()] for turn in range(rounds + 1)
                ]
    size = statistics.mean(len(raw) for raw, _ in mail) / 1000
    click.echo(f"{len(mail)} messages of {size:.0f} KB on average\n")
    click.echo("| | CPU, ms | spamd's share | The same, with empty DNS caches | |\n|---|--:|--:|--:|--:|")
    first, *later = costs
    for n, title in enumerate(targets):
        cpu, share = (
            statistics.median(it[n] for it in later),
            statistics.median(it[0] / it[n] for it in later),
        )
        click.echo(f"| {title} | {cpu:.2f} | {share:.2f} | {first[n]:.2f} | {first[0] / first[n]:.2f} |")


def _batch(mail: list[tuple[bytes, str]], turn: int) -> list[bytes]:
    """The first has each message once. The others are as long as the other speed benchmarks' rounds."""
    numbered = enumerate(islice(cycle(mail), _ROUND) if turn else mail, turn * _ROUND)
    return [f"X-Sent: {_client(n)} {domain}\r\n".encode() + raw for n, (raw, domain) in numbered]


if __name__ == "__main__":
    main()
