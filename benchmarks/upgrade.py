"""What an upgrade costs: `python -m benchmarks.upgrade RELEASE CORPUS`.

RELEASE is a checkout of an earlier version, with its `.venv`. It is trained on mail that is then deleted, and
its users drag, rescue, undo and are forgotten. This version opens its state and restores its backup, and all
three judge the mail that follows.
"""

import json
import shutil
import tempfile
from itertools import islice
from pathlib import Path

import click

from spamd.replay.corpus import open_corpus
from tests.store.fixture import Installation, differences, live, rescan

MOST_MORE_ERRORS = 3


def errors(site: Installation, folder: Path) -> tuple[int, int]:
    """Misfiled ham, and missed spam."""
    lines = (site.command("classify", "--json", folder / label).splitlines() for label in ("ham", "spam"))
    ham, spam = ([json.loads(line)["verdict"] for line in it] for it in lines)
    assert len(ham) + len(spam) == len(list(folder.glob("*/*"))), "some messages were not judged"
    return ham.count("spam"), spam.count("ham")


@click.command(help=__doc__)
@click.argument("release", type=click.Path(exists=True, path_type=Path))
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@click.option("--trained", default=10_000, show_default=True)
@click.option("--judged", default=2000, show_default=True)
def main(release: Path, corpus: Path, trained: int, judged: int) -> None:
    with open_corpus(corpus) as source, tempfile.TemporaryDirectory() as name:
        folder, entries = Path(name), enumerate(source.entries)
        for part, count in (("trained", trained), ("judged", judged)):
            for n, entry in islice(entries, count):
                path = folder / part / ("spam" if entry.spam else "ham") / f"{n:06}"
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(source.read(entry.name))
        old = Installation(folder / "old", release)
        old.command("train", "--ham", folder / "trained/ham", "--spam", folder / "trained/spam")
        shutil.rmtree(folder / "trained")
        probes = live(old)
        old.command("backup", folder / "backup")
        before = errors(old, folder / "judged")
        click.echo("The release: {} ham misfiled, {} spam missed".format(*before))
        failed = False
        for form in ("state", "backup"):
            new = Installation(folder / f"from-{form}")
            shutil.copytree(old.folder / "mail", new.folder / "mail")
            if form == "state":
                shutil.copytree(old.state, new.state)
            else:
                new.command("restore", folder / "backup")
            after, lost, relearned = (
                errors(new, folder / "judged"),
                differences(probes, new.probe, all_verdicts=False),
                rescan(new),
            )
            click.echo(
                f"Its {form}: {after[0]} ham misfiled, {after[1]} spam missed; {len(relearned)} lessons "
                f"taken again; of {len(probes)} users' verdicts, changed: {', '.join(lost) or 'none'}"
            )
            failed |= sum(after) > sum(before) + MOST_MORE_ERRORS or bool(lost or relearned)
    if failed:
        raise click.ClickException("the upgrade cost something")


if __name__ == "__main__":
    main()
