"""Speed beside bogofilter, Rspamd and SpamAssassin, in one run: `python -m benchmarks.speed CORPUS`.

It needs root, hyperfine, GNU time and the peers. All filters learn the start of the corpus, and are timed on
its end. The tenfold parts run only when they are asked for.
"""

import itertools
import tempfile
from pathlib import Path

import click

from benchmarks.live_replay import as_sent
from benchmarks.peers.isolation import leave_the_network
from benchmarks.speed import commands, mail, servers, tenfold
from spamd.replay.corpus import open_corpus

_TAUGHT_TO_SERVERS = 4000
_USUAL = ("corpus", "sizes", "workers", "commands")


@click.command(help=__doc__)
@click.argument("path", metavar="CORPUS", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--only", multiple=True, type=click.Choice([*_USUAL, "tenfold-servers", "tenfold-commands"]))
@click.option("--messages", default=6000, show_default=True, help="How many each server judges.")
@click.option("--files", default=20_000, show_default=True, help="How many each command reads.")
def main(path: Path, only: tuple[str, ...], messages: int, files: int) -> None:
    leave_the_network()
    parts = set(only or _USUAL)
    with open_corpus(path) as corpus, tempfile.TemporaryDirectory() as scratch:
        middle = len(corpus.entries) // 2
        early, late = list(corpus.entries[:middle]), list(corpus.entries[: middle - 1 : -1])
        folder = Path(scratch, "servers")
        unseen = [
            as_sent(corpus.read(entry.name)) for entry in itertools.islice(itertools.cycle(late), messages)
        ]
        sets = {servers.CORPUS: unseen} if "corpus" in parts else {}
        if "sizes" in parts:
            sets["1 KB of text"] = [mail.small(n) for n in range(messages)]
            sets["100 KB of HTML"] = [mail.newsletter(n) for n in range(messages // 10)]
            sets["10 MB, mostly an attachment"] = [mail.large(n) for n in range(40)]
        mail.write(folder, corpus, early, _TAUGHT_TO_SERVERS)
        if sets:
            servers.run(folder, [(corpus.read(it.name), it.spam) for it in early[:_TAUGHT_TO_SERVERS]], sets)
        if "workers" in parts:
            servers.scale(folder, unseen)
        if "commands" in parts:
            folder = Path(scratch, "commands")
            mail.write(folder, corpus, early, files)
            mail.write(folder, corpus, late, files, "unseen")
            commands.run(folder, path, corpus, files)
        if "tenfold-servers" in parts:
            tenfold.of_servers(Path(scratch, "servers"), unseen)
        if "tenfold-commands" in parts:
            tenfold.of_commands(Path(scratch, "tenfold"), path, corpus, early[:files])


main()
