"""How long a search of the history takes, and what storing and indexing a verdict costs.

    python -m benchmarks.history [--verdicts 1000000] [--postgresql]

The verdicts are made up: senders and words follow Zipf's law, and every subject and id is its own.
"""

import argparse
import tempfile
import time
from contextlib import ExitStack
from statistics import median

import numpy as np

from spamd.settings.root import Settings
from spamd.store import search, verdicts
from spamd.store.database import Database
from spamd.store.search import Position, Query
from spamd.store.verdicts import VerdictRow
from spamd.tickets.finding import describe

SYLLABLES = [a + b + c for a in "bcdfghlmnprstvw" for b in "aeiou" for c in ("", "n", "r", "s", "t")]
OTHER_SCRIPTS = ["Счёт на оплату", "ご注文の確認", "Ειδοποίηση παράδοσης", "Relevé de compte", "تأكيد الطلب"]
WEEK = 7 * 86400
PAGE = 50


def made_up(count, now):
    """Batches of verdicts, oldest first."""
    random = np.random.default_rng(1)
    words = ["".join(random.choice(SYLLABLES, random.integers(1, 4))) for _ in range(50_000)]
    for start in range(0, count, 5000):
        size = min(5000, count - start)
        picks = (random.zipf(1.15, (size, 8)) % len(words)).tolist()
        batch = []
        for n, (user, first, last, *subject) in enumerate(picks, start):
            key, host = random.bytes(45), f"{words[last]}{words[first]}.example"
            text = OTHER_SCRIPTS[n // 20 % 5] if n % 20 == 0 else " ".join(words[it] for it in subject)
            batch.append(
                VerdictRow(
                    *(now - WEEK * (1 - n / count), key[:16], f"user{user % 500}", n % 3 == 0, 3.0, "lmtp"),
                    id=key[16:24].hex(),
                    queue_id=key[24:29].hex().upper(),
                    sender=f"{words[first]}@{host}",
                    name=f"{words[first]} {words[last]}".title(),
                    subject=f"{text.capitalize()} {n}",
                    message_id=f"<{key[29:].hex()}@{host}>",
                )
            )
        yield batch


def searches(old, now):
    return {
        "No text": Query(),
        "No text, a page from the far end": Query(before=Position(now - 0.99 * WEEK, 0)),
        "A verdict's id": Query(old.id),
        "A Message-ID, in capitals": Query(old.message_id.upper()),
        "A queue id": Query(old.queue_id.lower()),
        "One subject": Query(old.subject),
        "A sender": Query(old.sender),
        "A number": Query("98765"),
        "A common text": Query(".example"),
        "A common text, of a user with little mail": Query(".example", "user499"),
        "Cyrillic, in capitals": Query("СЧЁТ"),
        "Absent: a word": Query("zeppelin"),
        "Absent: common words in a new order": Query(" ".join(reversed(old.subject.split()[:-1]))),
        "Absent: three letters": Query("ttt"),
        "Absent: two letters": Query("qz"),
        "Absent: two Chinese characters": Query("发票"),
        "Absent, of the user with most mail": Query("zeppelin", "user1"),
    }


def measure(settings, count):
    now, storing, old = time.time(), 0.0, None
    with Database(settings) as database:
        for batch in made_up(count, now):
            old, start = old or batch[101], time.process_time()
            verdicts.record(database, batch)
            storing += time.process_time() - start
        if settings.database:
            with database.transaction() as connection:
                connection.exec_driver_sql("ANALYZE")  # Autovacuum does this within a minute.
        start = time.process_time()
        while search.index_segment(database):
            pass
        indexing = time.process_time() - start
        print(
            f"CPU a verdict: {1e6 * storing / count:.0f} us to store, {1e6 * indexing / count:.0f} to index"
        )
        for name, query in searches(old, now).items():
            times = []
            for _ in range(5):
                start = time.perf_counter()
                found = describe(database, search.find(database, query, PAGE))
                times.append(1000 * (time.perf_counter() - start))
            print(f"{name:<44}{len(found):>3} found, median {median(times):4.0f} ms, worst {max(times):4.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--verdicts", type=int, default=1_000_000)
    parser.add_argument("--postgresql", action="store_true")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder, url = stack.enter_context(tempfile.TemporaryDirectory()), ""
        if options.postgresql:
            from tests.store.databases import Postgres

            url = stack.enter_context(Postgres()).new_database()
        measure(Settings(state=folder, database=url), options.verdicts)


if __name__ == "__main__":
    main()
