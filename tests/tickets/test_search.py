import json
import random
import shutil
import sqlite3
from compression import zstd
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from spamd.cli import history
from spamd.mail.printable import printable
from spamd.store import search, text_index, verdicts
from spamd.store.database import Database
from spamd.store.search import Position, Query
from spamd.store.tallies import DAY
from spamd.store.verdicts import VerdictRow
from tests.store.databases import KINDS, new_settings, on_both_databases  # noqa: F401

NOW = 1_800_000_000.0
SEGMENT = text_index.SEGMENT_BLOCKS * text_index.BLOCK_ROWS
WORDS = ["Invoice", "meeting", "Straße", "СЧЁТ", "ご注文", "50%", "a_b", "x\\y", "Οδός", "İzmir", "ＡＢＣ"]
ODD = VerdictRow(
    *(NOW - 3 * DAY, b"i" * 16, "ada", True, 6.2, "milter"),
    id="00ff00ff00ff00ff",
    queue_id="4Xy7Zq1AbC",
    sender="zoe@shop.example",
    name="Zoë Ångström",
    subject="می\u200cخواهم Relevé\xa0: ΟΔΌΣ Iğdır  Pay\\u200bPal",
    message_id="<Only.One@shop.example>",
)


def made_up(count):
    """Times are out of order, and some are equal, as from several hosts and for several users."""
    chance = random.Random(1)
    return [
        VerdictRow(
            *(NOW - chance.choice([0, 0, 0, 9000]) - (count - n) // 2, chance.randbytes(16)),
            *(chance.choice(["ada"] * 20 + ["bruno", None]), n % 3 == 0, 1.0, "smtp"),
            id=chance.randbytes(8).hex(),
            sender=f"s{chance.randrange(3000)}@example.org",
            subject=f"{' '.join(chance.sample(WORDS, 2))} {n}",
            recipients=chance.sample(["ada", "bruno", "chiara"], 2) if n % 2 else [],
        )
        for n in range(count)
    ]


@pytest.fixture(scope="module", params=KINDS)
def site(request, tmp_path_factory):
    """One whole segment, and a rest that is in no index."""
    rows = [replace(it, recipients=[]) if it.user else it for it in [ODD, *made_up(SEGMENT + 700)]]
    with Database(new_settings(tmp_path_factory.mktemp("search"), request.param)) as database:
        verdicts.record(database, rows)
        assert search.index_segment(database) and not search.index_segment(database)
        yield database, rows


def ids(rows):
    return [it.id for it in rows]


@pytest.mark.parametrize(
    "text",
    [
        *(
            "00FF00FF00FF00FF",
            "4xy7zq1abc",
            "<only.one@SHOP.example>",
            "only.one",
            (b"i" * 16).hex(),
            " ZOE@ ",
        ),
        *(
            "zoë ÅNGSTRÖM",
            "Zoe\u0308",
            "relevé :",
            "میخواهم",
            "می\u200cخواهم",
            ": οδός",
            "IĞDIR",
            "r paypal",
            "Ångström <zoe@shop.example>",
            "ğ",
        ),
    ],
)
def test_a_verdict_is_found_by_any_of_its_texts_in_any_case(site, text):
    assert ids(search.find(site[0], Query(text), 10)) == [ODD.id]


@pytest.mark.parametrize("text", ["zeppelin", "%x", "_x", "\0", "\udce9", "'; --", "发票", "q" * 3000])
def test_an_absent_text_finds_nothing(site, text):
    assert search.find(site[0], Query(text), 10) == []


def test_pages_of_a_search_are_what_reading_every_verdict_gives(site, monkeypatch):
    database, rows = site
    monkeypatch.setattr(search, "_FEW_ROWS", 2000)
    ordered = sorted(enumerate(rows), key=lambda pair: (pair[1].time, pair[0]), reverse=True)
    texts = [
        (it, f"{it.id}\n{it.sender}\n{text_index.fold(it.subject)}") for _, it in ordered if it is not ODD
    ]
    chance = random.Random(2)
    for _ in range(30):
        whole = chance.choice(chance.choice(texts)[1].split("\n"))
        start = chance.randrange(len(whole))
        text = whole[start : start + chance.choice([0, 1, 2, 3, 5, 9, 30])].strip()
        user, spam = chance.choice([None, "ada", "bruno", "chiara"]), chance.choice([None, None, True])
        query = Query(text.upper(), user, NOW - chance.choice([DAY, 3000]), spam=spam)
        expected = [
            it
            for it, searched in texts
            if text in searched and it.time >= query.since and spam in (None, it.spam)
            if user in (None, it.user, *it.recipients)
        ]
        first = search.find(database, query, 20)
        last = Position(first[-1].time, first[-1].seq) if first else query.before
        assert ids(first + search.find(database, replace(query, before=last), 20)) == ids(expected[:40]), (
            query
        )


def test_the_index_spares_a_search_nearly_all_blocks(site):
    blocks = range(text_index.SEGMENT_BLOCKS)
    for text in ("zeppelin", "qz", "发", ODD.id):
        assert len(text_index.candidates(site[0], [text], blocks)) < 8


def test_an_id_names_its_verdict_and_a_part_of_one_names_none(site):
    for given in (ODD.id.upper(), ODD.queue_id, ODD.message_id, "only.one@shop.example"):
        assert ids(search.by_id(site[0], given)) == [ODD.id]
    assert search.by_id(site[0], ODD.id[:10]) == search.by_id(site[0], " ") == []


def test_text_that_is_erased_or_expired_leaves_the_index_too(tmp_path):
    def may_hold(text):
        while search.index_segment(database):
            pass
        return bool(text_index.candidates(database, [text], range(text_index.SEGMENT_BLOCKS)))

    rows = [replace(ODD, user="bruno", subject="zeppelin"), ODD, *made_up(SEGMENT)]
    with Database(new_settings(tmp_path)) as database:
        verdicts.record(database, rows)
        assert may_hold("zeppelin")
        with database.transaction() as connection:
            verdicts.erase(connection, verdicts.verdicts.c.user == "bruno")
        assert not may_hold("zeppelin") and may_hold("ångström")
        verdicts.expire(database, NOW + 8 * DAY, 7, 10)
        assert not may_hold("ångström")
        assert [(it.id, it.name) for it in search.find(database, Query(ODD.queue_id), 9)] == [(ODD.id, "")]
        verdicts.expire(database, NOW + 40 * DAY, 7, 10)
        assert not text_index.segments(database)


def test_shared_verdicts_follow_a_user_who_is_renamed_or_forgotten(settings):
    def counts():
        return [len(search.find(database, Query(user=name), 9)) for name in ("ada", "bruno", "chiara")]

    with Database(settings) as database:
        verdicts.record(database, [ODD, replace(ODD, user=None, recipients=["ada", "bruno"])])
        with database.transaction() as connection:
            verdicts.rename_user(connection, "ada", "chiara")
        assert counts() == [0, 1, 2]
        with database.transaction() as connection:
            verdicts.forget_user(connection, "chiara")
        assert counts() == [0, 1, 0]


def test_the_verdicts_of_version_0_1_0_are_found_by_their_text_and_by_the_id_in_its_log(tmp_path):
    packed = Path(__file__).parents[1] / "store/states/0.1.0/state.db.zst"
    with zstd.open(packed) as source, (tmp_path / "state.db").open("wb") as target:
        shutil.copyfileobj(source, target)
    with closing(sqlite3.connect(tmp_path / "state.db")) as old, old:
        old.execute(
            "INSERT INTO verdicts VALUES (?, ?, 'ada', 1, 6.2, 'smtp', '', 'a@b.example', ?, NULL, NULL)",
            (NOW, b"i" * 16, r"Relevé\xa0: \x1b[2J"),
        )
        (count,) = old.execute("SELECT count(*) FROM verdicts").fetchone()
    with Database(new_settings(tmp_path)) as database:
        assert len(search.find(database, Query(), 10_000)) == count
        (found,) = search.find(database, Query("RELEVÉ :"), 9)
        assert (found.subject, found.score) == ("Relevé\xa0: \\x1b[2J", 6.2)
        assert search.by_id(database, (b"i" * 16).hex()) == [found]


@pytest.mark.parametrize(
    "text",
    [
        *(
            "👩\u200d💻",
            "می\u200cخواهم",
            "Prix\xa0: 5\u202f€",
            "ご注文\u3000確認",
            "\u200fשלום",
            "สวัสดี\u200bครับ",
        ),
        *("🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f", "\U0001fae8"),
    ],
)
def test_text_of_any_script_is_shown_as_it_is(text):
    assert printable(text) == text


@pytest.mark.parametrize("control", "\0\t\r\n\x1b\x7f\x85\x9b\u2028\u202e\u2066\u200b\ufeff\udce9\U000e0041")
def test_what_could_deceive_is_escaped(control):
    assert printable(f"pay{control}pal") == f"pay{ascii(control)[1:-1]}pal"


def test_the_command_lists_as_many_as_it_is_asked_for(tmp_path, monkeypatch):
    def listed(*options):
        result = CliRunner().invoke(history.command, ["--state", tmp_path, *options], catch_exceptions=False)
        return result.stdout.splitlines()

    monkeypatch.setattr(history, "_AT_ONCE", 7)
    rows = [replace(ODD, id=f"{n:016x}", time=NOW - n // 3) for n in range(60)]
    with Database(new_settings(tmp_path)) as database:
        verdicts.record(database, rows[::-1])
    assert [json.loads(line)["id"] for line in listed("--json")] == ids(rows)
    assert len(listed("--json", "--limit", "14")) == 14
    assert sum("Zoë Ångström <zoe@shop.example>" in line for line in listed()) == 50
    assert listed("--search", "zeppelin") == [
        "No verdict was found. Senders and subjects are kept for 7 days."
    ]
