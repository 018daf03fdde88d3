import random
import stat
import threading
from compression import zstd
from contextlib import suppress

import pytest
from click.testing import CliRunner
from sqlalchemy import text

from spamd.cli.main import spamd
from spamd.errors import SpamdError
from spamd.state.state import State
from spamd.store import backup
from spamd.store.database import Database
from tests.store.databases import KINDS, new_settings, on_both_databases  # noqa: F401
from tests.store.teaching import scores, teach


def back_up(state, path):
    backup.write(state.database, path, lambda _: None)


def restore_into(settings, path):
    with backup.unpacked(path) as source, Database(settings) as database:
        backup.restore(database, source)


def contents(database):
    with database.engine.connect() as connection:
        tables = [table for table in backup.TABLES if table.name != "site"]
        return {
            it.name: {row for rows in backup.batches(connection, it) for row in rows.rows} for it in tables
        }


@pytest.mark.parametrize("kind", KINDS)
def test_a_restored_state_has_identical_rows_scores_and_key(settings, tmp_path, kind):
    target = new_settings(tmp_path / "other", kind)
    with State.open(settings) as state, State.open(target) as following:
        teach(state, range(20))
        state.follower.save(1)
        teach(state, range(20, 26))
        teach(following, range(100, 140), wrong=True)
        back_up(state, tmp_path / "backup")
        restore_into(target, tmp_path / "backup")
        following.follower.catch_up()
        assert scores(following, "ada") == scores(state, "ada")
        assert following.scanner.key == state.scanner.key
        assert contents(following.database) == contents(state.database)
        assert teach(following, [25, 26]) == 1
    assert stat.S_IMODE((tmp_path / "backup").stat().st_mode) == 0o600


def test_a_backup_is_of_one_moment_while_lessons_are_committed(settings, tmp_path):
    with State.open(settings) as state:
        teach(state, range(10))
        numbers = iter(range(10, 1000))

        def interfere(_):
            thread = threading.Thread(target=teach, args=(state, [next(numbers)]))
            thread.start()
            thread.join()

        backup.write(state.database, tmp_path / "backup", interfere)
    with backup.unpacked(tmp_path / "backup") as copy:
        heads = ["SELECT head FROM site", "SELECT count(*) FROM lessons", "SELECT sum(count) FROM tallies"]
        assert len({copy.select(text(sql))[0][0] for sql in heads}) == 1


def decoded(file):
    with suppress(zstd.ZstdError):
        line, _, frame = file.partition(b"\n")
        return line, zstd.ZstdDecompressor().decompress(frame)


def test_any_damage_is_refused_and_the_state_stays(tmp_path):
    settings, path, chance = new_settings(tmp_path / "state"), tmp_path / "backup", random.Random(1)
    with State.open(settings) as state:
        teach(state, range(6))
        back_up(state, path)
        teach(state, range(6, 12))
        before, sound = contents(state.database), path.read_bytes()
        places = [0, len(sound) - 1, len(sound) - 4, *chance.sample(range(40, len(sound)), 40)]
        flipped = [sound[:at] + bytes([sound[at] ^ 0x10]) + sound[at + 1 :] for at in places]
        # About one bit in a thousand is unused, and leaves what is decoded as it was.
        flipped = [it for it in flipped if decoded(it) != decoded(sound)]
        assert len(flipped) > 35
        for damaged in [*flipped, *(sound[:at] for at in places)]:
            path.write_bytes(damaged)
            with pytest.raises(SpamdError, match=r"damaged|not a backup"):
                restore_into(settings, path)
        assert contents(state.database) == before


@pytest.mark.parametrize(
    "newer",
    [
        (backup, "SCHEMA", "9999"),
        (backup, "_FORMAT_LINE", b"spamd-3lm backup 2\n"),
    ],
)
def test_a_newer_backup_is_refused_and_nothing_is_created(tmp_path, monkeypatch, newer):
    with monkeypatch.context() as patch, State.open(new_settings(tmp_path / "new")) as state:
        patch.setattr(*newer)
        teach(state, [1])
        back_up(state, tmp_path / "backup")
    with pytest.raises(SpamdError, match="newer spamd"):
        restore_into(new_settings(tmp_path / "old"), tmp_path / "backup")
    assert not (tmp_path / "old").exists()


def test_a_backup_replaces_only_an_earlier_backup_and_never_with_nothing(tmp_path):
    def failure(file, folder=tmp_path):
        return CliRunner().invoke(spamd, ["backup", "--state", str(folder), str(tmp_path / file)]).exception

    with State.open(new_settings(tmp_path)) as state:
        teach(state, [1])
    (tmp_path / "mbox").write_text("kept")
    (tmp_path / "good").touch()
    assert (failure("good"), failure("good")) == (None, None)
    good = (tmp_path / "good").read_bytes()
    for file in ("state.db", "state.db-wal", "mbox"):
        assert "of its own" in str(failure(file))
    assert "no state" in str(failure("good", tmp_path / "typo"))
    assert ((tmp_path / "good").read_bytes(), (tmp_path / "mbox").read_text()) == (good, "kept")
