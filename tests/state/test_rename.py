"""`spamd rename` beside a real watcher."""

import pytest
from click.testing import CliRunner

from spamd.cli.main import spamd
from spamd.lesson import Kind
from spamd.store import journal, verdicts
from spamd.store.mailboxes import all_mailboxes
from tests import mailbag
from tests.trained import judge
from tests.watcher.rig import TO_HAM, TO_SPAM, mail, rig, until  # noqa: F401


def issue(n):
    return mailbag.ham(n, sender="news@allotments.example")


def run(rig, *arguments):  # noqa: F811
    config = rig.folder / "config.toml"
    config.write_text(f'state = "{rig.values["state"]}"\nmaildir = "{rig.values["maildir"]}"')
    return CliRunner().invoke(spamd, [*arguments, "--config", str(config)], standalone_mode=False)


@pytest.mark.parametrize(
    "steps",
    [
        "rename mv",
        "mv rename",
        "mv restart rename",
        "rename restart mv",
        "stop mv rename start",
    ],
)
def test_her_taste_and_undo_marks_go_with_her_and_nothing_is_learned_again(rig, steps):  # noqa: F811
    ada, _ = rig.client("ada"), rig.client("bruno")
    rig.start().train()
    for raw in (mailbag.ham(50), *map(issue, range(3))):
        rig.deliver(raw, False)
        rig.settle()
        ada.move(ada.files()[0], ".Junk")
        assert TO_SPAM in rig.taught()
        if raw == mailbag.ham(50):
            assert "Took back 1" in run(rig, "undo", "--user", "ada", "--since", "1h").output
    rig.state.history.flush()
    before = [judge(rig.state.filter, issue(9), user).score for user in ("ada", "bruno")]
    assert before[0] >= 5 > before[1]

    for step in steps.split():
        if step == "mv":
            ada.maildir.rename(rig.root / "lovelace")
        if step == "rename":
            assert run(rig, "rename", "Ada", "lovelace").output == "Renamed ada to lovelace.\n"
        if step in ("stop", "restart"):
            rig.stop()
        if step in ("start", "restart"):
            rig.start()
    until(lambda: "lovelace" in all_mailboxes(rig.state.database))
    assert rig.taught("lovelace") == []
    rig.state.follower.catch_up()
    assert [judge(rig.state.filter, issue(9), user).score for user in ("lovelace", "bruno")] == before
    assert not judge(rig.state.filter, mailbag.ham(50), "lovelace").spam
    assert journal.find(rig.state.database, "ada") == []
    assert {it.user for it in verdicts.recent(rig.state.database, 9)} == {"lovelace"}

    lovelace = rig.client("lovelace")
    lovelace.move(lovelace.find(b"(note 2)", ".Junk"), "")
    assert rig.taught("lovelace") == [TO_HAM]
    assert [it.kind for it in journal.find(rig.state.database, "lovelace")].count(Kind.CORRECTION) == 4


def test_a_wrong_name_is_refused(rig):  # noqa: F811
    rig.client("ada")
    rig.start()
    for names, reason in {
        ("adda", "lovelace"): "check the name",
        ("ada", "ADA+x@example.org"): "both names",
        ("ada", "../x"): "names no user",
        ("", "lovelace"): "names no user",
    }.items():
        assert reason in str(run(rig, "rename", *names).exception)
