"""train, status, undo and forget, as they are typed."""

import json
import re
import subprocess
import time
from datetime import UTC, datetime

import click
import pytest
from click.testing import CliRunner

from spamd.cli.main import spamd
from spamd.cli.undo import parse_time
from spamd.errors import SpamdError
from spamd.filter import bulk
from spamd.lesson import SITE
from spamd.mail.message import Message
from spamd.state.state import State
from spamd.store import journal, verdicts
from tests import mailbag
from tests.running import SPAMD
from tests.store.databases import new_settings
from tests.store.teaching import scores
from tests.trained import conclude, judge


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, 12, 6)
    (tmp_path / "tree.toml").write_text(f'maildir = "{tmp_path}/mail/{{user}}"')

    def run(name, *arguments):
        result = CliRunner().invoke(spamd, [name, "--state", "state", *arguments], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    return run


def write(folder, ham, spam):
    for name, count in (("ham", ham), ("spam", spam)):
        (folder / name).mkdir(exist_ok=True)
        for n in range(count):
            (folder / name / f"{n:04}").write_bytes(getattr(mailbag, name)(n))


def refusal(name, *arguments):
    result = CliRunner().invoke(spamd, [name, "--state", "state", *arguments], standalone_mode=False)
    assert isinstance(result.exception, SpamdError | click.UsageError), result.output
    return str(result.exception)


def opened():
    return State.open(new_settings("state"))


def test_training_interleaves_and_is_idempotent(run):
    assert run("train", "--ham", "ham", "--spam", "spam") == "Learned 12 ham and 6 spam.\n"
    with opened() as state:
        before = scores(state)
        assert [entry.spam for entry in journal.find(state.database)] == [False, True, False] * 6
    assert "0 ham and 0 spam; 18 known already" in run("train", "--spam", "spam", "--ham", "ham")
    with opened() as state:
        assert scores(state) == before


def test_training_as_the_other_class_takes_each_time(run):
    run("train", "--ham", "ham", "--spam", "spam")
    for flag in ("--ham", "--spam", "--ham"):
        run("train", flag, "spam/0001")
        assert "1 known already" in run("train", flag, "spam/0001")
        with opened() as state:
            assert judge(state.filter, mailbag.spam(1), "default").spam == (flag == "--spam")


def test_a_message_given_as_both_or_an_empty_file_is_reported(run, tmp_path):
    (tmp_path / "ham/empty").touch()
    output = run("train", "--ham", "ham", "--spam", "ham/0011")
    assert "skipped ham/empty: empty" in output
    assert "1 given as both; 1 skipped" in output
    assert "Learned 0 ham and 0 spam" in run("train", "--ham", "ham", "--spam", "ham/0011")


def test_training_is_repeated_after_undo(run):
    run("train", "--spam", "spam")
    run("undo", "--since", "1h")
    assert "6 spam" in run("train", "--spam", "spam")


def test_in_a_tree_training_is_the_sites_or_a_users(run):
    run("train", "--config", "tree.toml", "--ham", "ham/0001")
    run("train", "--config", "tree.toml", "--ham", "ham/0001", "--user", "Ada+lists@example.org")
    with opened() as state:
        assert [entry.user for entry in journal.find(state.database)] == [SITE, "ada"]


def test_worker_processes_teach_the_same_lessons_in_the_same_order(run, tmp_path, monkeypatch):
    write(tmp_path, 3 * bulk._BATCH, 40)
    subprocess.run([*SPAMD, "train", "--state", "forked", "--ham", "ham", "--spam", "spam"], check=True)
    monkeypatch.setattr("os.process_cpu_count", lambda: 1)
    run("train", "--ham", "ham", "--spam", "spam")
    with opened() as alone, State.open(new_settings("forked")) as forked:
        orders = [[entry.identity for entry in journal.find(it.database)] for it in (alone, forked)]
        assert orders[0] == orders[1]
        assert scores(alone) == pytest.approx(scores(forked), abs=1e-3)


def test_status_counts_what_stands(run):
    run("train", "--ham", "ham", "--spam", "spam")
    run("train", "--spam", "ham/0000")
    assert "Took back 1 lesson." in run("forget", "spam/0000")
    status = json.loads(run("status", "--json"))
    assert (status["running"], status["learned"]) == (False, {"ham": 12, "spam": 6})
    assert status["recently_corrected"] == {"ham": 0, "spam": 1}
    assert status["bytes"] > 0
    assert "0 corrected to ham, 1 to spam" in run("status")


def test_a_dry_run_lists_lessons_by_the_id_that_forget_takes(run):
    run("train", "--spam", "spam")
    *listed, summary, _ = run("undo", "--since", "today", "--dry-run").splitlines()
    assert (len(listed), summary) == (6, "Would take back 6 lessons.")
    assert listed[0].endswith("  " + Message(mailbag.spam(0)).subject)
    assert "Took back 1 lesson." in run("forget", "--id", listed[0].split()[4])
    assert "Forgot default, and took back 5 lessons." in run("forget", "--user", "default")


def test_forget_takes_a_verdicts_id(run):
    run("train", "--spam", "spam")
    with opened() as state:
        state.scanner.observers.append(state.history.observe)
        conclude(state.scanner, mailbag.spam(0), "default", judge(state.filter, mailbag.spam(0)))
        state.history.flush()
        (verdict,) = verdicts.recent(state.database, 9)
    assert "no verdict has the id" in refusal("forget", "--id", verdict.message_id)
    assert "Took back 1 lesson." in run("forget", "--id", verdict.id.upper())
    assert "no verdict has the id" in refusal("forget", "--id", verdict.id)


def test_an_undo_is_confirmed_by_its_token_and_taken_back_by_its_id(run):
    def learned():
        return json.loads(run("status", "--json"))["learned"]

    run("train", "--spam", "spam")
    token = re.search(r"--confirm (\S+)", run("undo", "--since", "1h", "--dry-run"))[1]
    run("train", "--ham", "ham")
    undo_id = re.search(r"Took back 6 lessons.\n.*--redo (\S+)", run("undo", "--confirm", token))[1]
    assert learned() == {"ham": 12, "spam": 0}
    assert run("undo", "--list").endswith(f"  {undo_id}  default  6 lessons\n")
    assert "look at a new one" in refusal("undo", "--confirm", token)
    assert run("undo", "--redo", undo_id) == "Put back 6 lessons.\n"
    assert (learned(), run("undo", "--list")) == ({"ham": 12, "spam": 6}, "")
    assert "there is no undo" in refusal("undo", "--redo", undo_id)
    assert "not the token" in refusal("undo", "--confirm", "yes")
    assert "give one of" in refusal("undo", "--dry-run", "--redo", undo_id)


def test_commands_with_nothing_to_do_create_no_state(run, tmp_path):
    assert "none yet" in run("status")
    assert json.loads(run("status", "--json"))["learned"] == {"ham": 0, "spam": 0}
    assert "no state" in refusal("undo", "--since", "1d")
    assert "no state" in refusal("forget", "--user", "default")
    assert not (tmp_path / "state").exists()


@pytest.mark.parametrize("command", [["undo", "--since", "1d"], ["forget"], ["forget", "spam/0000"]])
def test_a_wrong_name_is_refused_and_takes_nothing_back(run, command):
    run("train", "--spam", "spam")
    run("train", "--config", "tree.toml", "--ham", "ham", "--user", "ada")
    for name in ("ada", "defualt"):
        assert 'has only "default"' in refusal(*command, "--user", name)
    assert "check the name" in refusal(*command, "--config", "tree.toml", "--user", "adda")
    assert refusal(*command, "--user", "")
    assert json.loads(run("status", "--json"))["learned"] == {"ham": 12, "spam": 6}


def test_a_time_in_the_future_is_refused(run):
    for since in (f"@{time.time() * 1000:.0f}", "202601311400", "9000-01-31"):
        assert "in the future" in refusal("undo", "--since", since)


def test_times_are_read_as_people_write_them():
    for text, seconds in {"90s": 90, "5 min": 300, "2H": 7200, "1.5 days ago": 129600, "1w": 604800}.items():
        assert parse_time(text) == pytest.approx(time.time() - seconds, abs=30)
    moment = datetime(2027, 1, 31, 14, tzinfo=UTC).timestamp()
    assert {parse_time(it) for it in ("2027-01-31T14:00Z", "2027-01-31 15:00+01:00", f"@{moment}")} == {
        moment
    }
    assert "not a time" in CliRunner().invoke(spamd, ["undo", "--since", "3 months"]).output
