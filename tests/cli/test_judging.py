import json
import subprocess

import pytest

from tests import mailbag
from tests.running import SPAMD


def spamd(*arguments, input=None):
    return subprocess.run([*SPAMD, *map(str, arguments)], input=input, capture_output=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    root = tmp_path_factory.mktemp("judging")
    for label, make in (("ham", mailbag.ham), ("spam", mailbag.spam)):
        (root / label).mkdir()
        for n in range(40):
            (root / label / f"{n:02}").write_bytes(make(n))
    assert (
        spamd("train", "--state", root / "state", "--ham", root / "ham", "--spam", root / "spam").returncode
        == 0
    )
    return root


def test_classify_gives_a_line_for_each_message(site):
    done = spamd("classify", "--state", site / "state", "--json", site / "ham", "-", input=mailbag.spam(99))
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.returncode == 0
    assert [(line["path"], line["verdict"]) for line in lines] == [
        *((str(site / f"ham/{n:02}"), "ham") for n in range(40)),
        ("-", "spam"),
    ]
    assert lines[-1]["score"] >= 5 > lines[0]["score"]


def test_classify_needs_no_state_and_makes_none(tmp_path):
    done = spamd("classify", "--state", tmp_path / "state", "-", input=mailbag.spam(1))
    assert (done.returncode, done.stdout.split()[::2]) == (0, [b"ham", b"-"])
    assert not (tmp_path / "state").exists()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["classify", "absent.eml"], b"absent.eml: No such file"),
        (["classify"], b"PATH"),
        (["clasify"], b"classify"),
    ],
)
def test_an_error_is_one_line(arguments, said):
    done = spamd(*arguments)
    assert done.returncode != 0
    assert done.stderr.count(b"\n") == 1
    assert said in done.stderr


@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
def test_filter_adds_the_headers_and_changes_nothing_else(site, end):
    raw = mailbag.spam(99).replace(b"\n", end)
    done = spamd("filter", "--state", site / "state", input=b"X-Spam-Status: No" + end + raw)
    assert done.stdout.startswith(b"X-Spam-Flag: YES" + end + b"X-Spam-Status: Yes, score=")
    assert done.stdout.endswith(b"*" + end + raw)


def test_filter_passes_the_message_on_when_it_cannot_judge(tmp_path):
    (tmp_path / "config.toml").write_text("no such = setting")
    done = spamd("filter", "--config", tmp_path / "config.toml", input=mailbag.ham(1))
    assert (done.returncode, done.stdout) == (0, mailbag.ham(1))
    assert b"config.toml" in done.stderr


def test_explain_adds_up_and_sends_no_control_characters_to_the_terminal(site):
    raw = mailbag.spam(99, subject="casino \x1b[2J bonus", sender="\x1b]0;x\x07@example.net")
    told = json.loads(spamd("explain", "--state", site / "state", "--json", "-", input=raw).stdout)
    assert sum(clue["points"] for clue in told["clues"]) == pytest.approx(told["score"])
    shown = spamd("explain", "--state", site / "state", "--most", 500, "-", input=raw).stdout.decode()
    assert shown.startswith("-: spam, score ")
    assert "casino" in shown
    assert shown.replace("\n", "").isprintable()
