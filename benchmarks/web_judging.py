"""The daemon's CPU time for a message judged over HTTP: `python -m benchmarks.web_judging CORPUS`.

It includes the log line and the history. The same messages are then judged in this process, for comparison.
"""

import tempfile
import time
from http.client import HTTPConnection
from pathlib import Path

import click
import psutil

from spamd.replay.corpus import open_corpus
from tests import trained
from tests.web.client import WebDaemon


@click.command(help=__doc__)
@click.argument("path", metavar="CORPUS", type=click.Path(exists=True, path_type=Path))
@click.option("--messages", default=10_000)
@click.option("--lessons", default=500, help="Messages to teach first.")
@click.option("--connections", default=8)
def main(path: Path, messages: int, lessons: int, connections: int) -> None:
    with open_corpus(path) as corpus:
        labelled = [(corpus.read(it.name), it.spam) for it in corpus.entries[: lessons + messages]]
    mail = [raw for raw, _ in labelled[lessons:]]
    with tempfile.TemporaryDirectory() as folder, WebDaemon(folder) as site:
        for raw, spam in labelled[:lessons]:
            site.api(f"teach?label={'spam' if spam else 'ham'}", raw)
        clients = [HTTPConnection(*site.addresses["web"]) for _ in range(connections)]
        process = psutil.Process(site.process.pid)
        headers, before = {"Authorization": f"Bearer {site.token}"}, sum(process.cpu_times()[:4])
        for at in range(0, len(mail), connections):
            batch = list(zip(clients, mail[at : at + connections], strict=False))
            for client, raw in batch:
                client.request("POST", "/api/judge?user=ada", raw, headers)
            assert all(b'"verdict"' in client.getresponse().read() for client, _ in batch)
        while process.cpu_percent(2) > 3:
            pass
        served = sum(process.cpu_times()[:4]) - before
    filter, began = trained.trained_filter(), time.process_time()
    for raw in mail:
        trained.judge(filter, raw, "ada")
    alone = time.process_time() - began
    click.echo(
        f"{served / len(mail) * 1e3:.3f} ms a message; judging alone, {alone / len(mail) * 1e3:.3f} ms"
    )


if __name__ == "__main__":
    main()
