import logging
import os
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from spamd.errors import SpamdError
from spamd.settings.root import Settings
from spamd.state.state import State
from spamd.store import drivers, users
from spamd.store.database import Database, StoreError
from spamd.store.journal import read_site
from tests.store.databases import new_settings, on_both_databases  # noqa: F401
from tests.store.teaching import scores, teach


def test_the_migrations_make_exactly_the_tables_of_the_schema(settings):
    with Database(settings) as database, database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), users.metadata) == []


def test_a_state_of_the_first_schema_is_upgraded_and_keeps_its_secret(settings):
    with Database(settings) as database:
        with database.driver.creating():
            database.migrate("0001")
        with database.driver.engine.connect() as connection:
            secret = connection.scalar(text("SELECT secret FROM site"))
        assert read_site(database).secret == secret
        assert database.select(text("SELECT count(*) FROM records")) == [(0,)]


def test_reading_creates_nothing(settings):
    with State.open(settings) as state:
        assert max(scores(state)) < 5
        assert not state.database.exists
    assert not settings.state_folder.exists()


def test_only_the_owner_can_read_the_state(tmp_path):
    with State.open(new_settings(tmp_path / "state")) as state:
        teach(state, [1])
        modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")}
    assert modes == {
        "state": 0o700,
        "state.db": 0o600,
        "state.db-wal": 0o600,
        "state.db-shm": 0o600,
        "state.db-exists": 0o600,
    }


def test_several_first_starts_at_once_make_one_site(settings):
    def start(_):
        with Database(settings) as database:
            database.open(create=True)
            return read_site(database).secret

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(start, range(4)))) == 1


def test_a_newer_schema_is_refused(settings):
    with Database(settings) as database, database.transaction() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(StoreError, match="newer spamd"), State.open(settings):
        pass


def test_a_lock_is_logged_once_and_so_is_its_end(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(drivers, "WAIT_SECONDS", 0.01)
    caplog.set_level(logging.INFO, "spamd")
    with State.open(new_settings(tmp_path)) as state:
        teach(state, [0])
        state.database.outage.logs = True
        with closing(sqlite3.connect(tmp_path / "state.db")) as other:
            other.execute("BEGIN EXCLUSIVE")
            for _ in range(3):
                with pytest.raises(StoreError, match="locked"):
                    teach(state, [1])
                state.follower.catch_up()
            assert "locked" in state.database.trouble
        assert teach(state, [1]) == 1
        assert state.database.trouble is None
    assert [record.levelname for record in caplog.records] == ["ERROR", "INFO"]


def test_a_state_that_vanishes_is_not_replaced_by_an_empty_one(tmp_path):
    with State.open(new_settings(tmp_path)) as state:
        teach(state, range(6))
        before = scores(state)
        (tmp_path / "state.db").rename(tmp_path / "elsewhere")
        with pytest.raises(StoreError, match="vanished"):
            state.database.open(create=True)
        assert scores(state) == before
        (tmp_path / "elsewhere").rename(tmp_path / "state.db")
        assert teach(state, range(7)) == 1


def test_errors_do_not_show_the_password(tmp_path):
    url = f"postgresql://spamd:hunter2@/spamd?host={tmp_path}"
    with pytest.raises(StoreError) as error, State.open(Settings(database=url)):
        pass
    assert "cannot read the state" in str(error.value)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    "url",
    [
        *("mysql://db/spamd", "postgresql://spamd:hunter2%zz@/x", "postgresql://[::1/x"),
        *(f"postgresql://spamd:{password}@db/x" for password in ("a@hunter2", "a/hunter2", "a@b:hunter2")),
    ],
)
def test_a_wrong_url_is_refused_at_once(url):
    with pytest.raises(SpamdError, match='setting "database"') as error:
        Database(Settings(database=url))
    assert "hunter2" not in str(error.value)


def test_an_error_names_the_owner_of_another_users_state(tmp_path, monkeypatch):
    (tmp_path / "state.db").mkdir()  # Unlike a mode, this stops root too.
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    with pytest.raises(StoreError, match=f"belongs to {tmp_path.owner()}"):
        read_site(Database(new_settings(tmp_path)))


def test_an_sqlite_that_is_too_old_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(SpamdError, match=r"needs 3\.35"):
        Database(new_settings(tmp_path))
