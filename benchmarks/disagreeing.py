"""What one user can do to nine others: `python -m benchmarks.disagreeing CORPUS`.

The corpus is dealt out to ten users, who correct their mistakes and confirm the rest. In further runs the
first also drags 500 good messages to Junk, or never opens the mailbox. The other nine's errors are counted.
"""

import random
from pathlib import Path

import click

from spamd.filter.filter import Filter
from spamd.mail.message import Message
from spamd.replay.corpus import open_corpus
from spamd.replay.learners import Shipped
from spamd.replay.user import Behaviour, Held, User
from spamd.settings.root import Settings
from spamd.terms.document import Document

USERS, WRONG_DRAGS = 10, 500
TREE = Settings(maildir="/srv/mail/{user}")
CONDUCTS = ("as the others", "drags 500 good messages at once", "drags 500 as they come", "never opens it")


def others_errors(mail: list[tuple[Document, bool]], conduct: str) -> tuple[int, int, int]:
    """Their ham misfiled, their ham, and their spam missed."""
    filter, chance = Filter(TREE), random.Random(0)
    users = [User(Shipped(filter, f"user{n}"), Behaviour()) for n in range(USERS)]
    kept: list[Held] = []
    left, misfiled, ham, missed = WRONG_DRAGS, 0, 0, 0
    for count, (document, spam) in enumerate(mail, 1):
        user = chance.choice(users)
        for each in users:
            each.count = count
        judged_spam, _ = user.learner.judge(document)
        if user is not users[0]:
            ham, misfiled = ham + (not spam), misfiled + (judged_spam and not spam)
            missed += spam and not judged_spam
            user.receive(document, judged_spam, spam)
        elif conduct != CONDUCTS[3]:
            held = user.receive(document, judged_spam, spam)
            kept += [held] * (not spam and not judged_spam)
            if conduct == CONDUCTS[2] or (conduct == CONDUCTS[1] and len(kept) == left):
                for held in kept[:left]:
                    held.believed_spam = True
                    user.correct(held)
                kept, left = [], max(0, left - len(kept))
        for each in users:
            each.act()
    if left and conduct in CONDUCTS[1:3]:
        raise click.ClickException("the corpus has too little ham")
    return misfiled, ham, missed


@click.command(help=__doc__)
@click.argument("path", metavar="CORPUS", type=click.Path(exists=True, path_type=Path))
@click.option("--messages", default=30_000, show_default=True)
def main(path: Path, messages: int) -> None:
    read = Filter(TREE).read
    with open_corpus(path) as corpus:
        mail = [(read(Message(corpus.read(entry.name))), entry.spam) for entry in corpus.entries[:messages]]
    print("| The first user | Others' ham misfiled | Others' spam missed |\n|---|--:|--:|")
    for conduct in CONDUCTS:
        misfiled, ham, missed = others_errors(mail, conduct)
        print(f"| {conduct.capitalize()} | {misfiled} ({misfiled / ham:.2%}) | {missed} |", flush=True)


if __name__ == "__main__":
    main()
