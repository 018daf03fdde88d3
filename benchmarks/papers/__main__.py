"""The command: `python -m benchmarks.papers REUTERS TREC07P [PART]...`."""

from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click

from benchmarks.papers import clustering, fixed_set, streams
from benchmarks.papers.corpora import Corpora
from benchmarks.papers.runs import Runs

_PARTS = {
    part.__name__: part
    for part in (
        *(fixed_set.reuters, fixed_set.trec, fixed_set.shipped, streams.streaming, streams.classes),
        *(fixed_set.errors, fixed_set.rates, fixed_set.stopwords, clustering.artc),
    )
}
_EXISTING = click.Path(exists=True, path_type=Path)


@click.command()
@click.argument("reuters", type=_EXISTING)
@click.argument("trec07p", type=_EXISTING)
@click.argument("parts", nargs=-1, type=click.Choice(list(_PARTS)))
@click.option(
    "--plots", type=click.Path(path_type=Path), default="docs/images/papers", help="The folder for plots."
)
def main(reuters: Path, trec07p: Path, parts: tuple[str, ...], plots: Path) -> None:
    """Print the tables of docs/papers.md and draw its plots: all of them, or the named parts.

    REUTERS is the folder of SGML files, and TREC07P the corpus's folder or archive.
    """
    with ProcessPoolExecutor() as pool:
        runs = Runs(Corpora(reuters, trec07p), pool)
        for name in parts or _PARTS:
            _PARTS[name](runs, plots)


if __name__ == "__main__":
    main()
