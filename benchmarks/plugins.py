"""What each bundled plugin costs: `python -m benchmarks.plugins CORPUS`.

It gives the CPU time that a plugin adds to a usual message, and the most that it adds to messages written to
be slow. Those must stay below the host's budget, or a sender could have the plugin switched off.
"""

import statistics
import time
from pathlib import Path

import click

from spamd.filter.plugins.guard import BUDGET_SECONDS
from spamd.filter.plugins.host import Host
from spamd.filter.plugins.waiting import complete
from spamd.mail.message import Message
from spamd.replay.corpus import open_corpus
from spamd.verdict import Verdict
from tests import mailbag
from tests.plugged import AUTHENTICATION, settings

TABLES = {
    "lists": {"block": ["example.net"]},
    "rules": {
        "match": {"bulk": {"headers": {"Precedence": "bulk"}, "client": ["192.0.2.0/24"], "points": 1}}
    },
    "impersonation": {"names": {"Ada Byron": []}},
    "correspondents": {},
    "links": {"protected": ["example.org"]},
    "attachments": {},
    **AUTHENTICATION,
}


def _slow_mail() -> list[bytes]:
    names = ["".join(chr(0x430 + (n * k) % 97) for k in range(25)).encode("punycode") for n in range(400)]
    hosts = [f"xn--{name.decode()}{n}.xn--{name.decode()}" for n, name in enumerate(names)]
    html = ["Content-Type: text/html; charset=utf-8"]
    part = f"--b\nContent-Type: application/zip; name={'é.' * 200}\n\nx\n"
    return [
        mailbag.compose(
            "".join(f'<a href="http://{h}">a{h}.org</a> http://b{h} ' for h in hosts), headers=html
        ),
        mailbag.compose("http:" * 100_000),
        mailbag.compose("x", headers=["Received: from a (" + "([" * 900 + ") by b with LMTP"] * 30),
        mailbag.compose("x", headers=["Received: from a ([127.0.0.1]) by b " + "(a) " * 300] * 50),
        mailbag.compose("x", sender="é@ " * 20_000 + "<a@" + "a." * 200 + "org>"),
        mailbag.compose("x", headers=["Authentication-Results: mx.t.test" + ";()" * 3000] * 50),
        mailbag.compose("x", headers=["a:"] * 170_000),
        mailbag.compose("x", headers=["References: " + "<12345678@a> " * 30_000]),
        mailbag.compose("x", sender="a@" + "".join(map(chr, range(0x100, 0x1C0)))),
        mailbag.compose(part * 900, headers=["Content-Type: multipart/mixed; boundary=b"]),
    ]


def _costs(plugins: dict[str, object], mail: list[bytes]) -> list[float]:
    host, costs = Host(settings(plugins)), []
    for raw in mail:
        message = Message(raw)
        _ = message.content, message.sender  # The filter reads these anyway.
        began = time.thread_time()
        host.terms(message)
        complete(host.adjust([host.case(message, "ada@example.org", Verdict(0), lambda note: False)]))
        costs.append(time.thread_time() - began)
    return costs


@click.command(help=__doc__)
@click.argument("path", metavar="CORPUS", type=click.Path(exists=True, path_type=Path))
@click.option("--messages", default=5000)
def main(path: Path, messages: int) -> None:
    with open_corpus(path) as corpus:
        mail = [corpus.read(entry.name) for entry in corpus.entries[:messages]]
    click.echo(f"{'':<16}{'mean':>9}{'slowest':>12}   (the budget is {BUDGET_SECONDS * 1e3:.0f} ms a call)")
    for name, plugins in [("no table", {}), *((name, {name: table}) for name, table in TABLES.items())]:
        usual, slowest = statistics.mean(_costs(plugins, mail)), max(_costs(plugins, _slow_mail()))
        click.echo(f"{name:<16}{usual * 1e6:6.1f} us{slowest * 1e3:9.1f} ms")


if __name__ == "__main__":
    main()
