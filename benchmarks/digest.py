"""How much of the misfiled ham a digest lists: `python -m benchmarks.digest CORPUS`.

The corpus is replayed with drags, as one user's mail. What was junked is grouped by the day and by the week
on which it was received, and each group gets a digest.
"""

from collections import defaultdict
from email.utils import mktime_tz, parsedate_tz
from pathlib import Path

import click

from spamd.filter.filter import Filter
from spamd.replay.ahead import read_ahead
from spamd.replay.corpus import open_corpus
from spamd.replay.learners import Shipped
from spamd.replay.run import replay
from spamd.replay.user import Behaviour, User
from spamd.settings.root import Settings
from spamd.state.digest import choose
from spamd.store.tallies import DAY
from spamd.store.verdicts import VerdictRow
from spamd.terms.document import Document


class Recording(Shipped):
    last: VerdictRow

    def judge(self, document: Document) -> tuple[bool, float]:
        verdict = self.filter.judge(document, self.user)
        if verdict.spam:
            message, reasons = document.message, ",".join(name for name, _ in verdict.reasons)
            date = parsedate_tz(message.header("received").rpartition(";")[2])
            facts = (
                mktime_tz(date) if date else 0,
                document.identity,
                self.user,
                True,
                verdict.score,
                "replay",
            )
            self.last = VerdictRow(*facts, reasons=reasons, sender=message.sender, subject=message.subject)
        return verdict.spam, verdict.score


def junked_in(path: Path) -> list[tuple[VerdictRow, bool]]:
    """Each junked message, and whether it is ham."""
    learner = Recording(Filter(Settings()))
    with open_corpus(path) as corpus, read_ahead(corpus, learner.filter) as documents:
        outcomes = replay(corpus.entries, documents, User(learner, Behaviour()))
        return [(learner.last, not it.spam) for it in outcomes if it.judged_spam]


@click.command(help=__doc__)
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@click.option("--most", default=5, show_default=True, help="How many messages a digest lists.")
def main(corpus: Path, most: int) -> None:
    junked = junked_in(corpus)
    ham = {row.identity for row, is_ham in junked if is_ham}
    for name, days in (("day", 1), ("week", 7)):
        periods = defaultdict(list)
        for row, _ in junked:
            periods[row.time // (days * DAY)].append(row)
        listed = sum(row.identity in ham for rows in periods.values() for row in choose(rows, most))
        click.echo(
            f"Every {name}: {listed} of {len(ham)} misfiled ham are in a top {most}, "
            f"among {len(junked) / len(periods):,.0f} junked a {name}"
        )


if __name__ == "__main__":
    main()
