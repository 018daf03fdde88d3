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


def test_classify_on_all_cores_keeps_the_order_and_skips_what_is_not_mail(site, tmp_path):
    for n in range(800):
        (tmp_path / f"{n:03}").write_bytes((mailbag.spam if n % 3 else mailbag.ham)(n % 40))
    (tmp_path / "400.png").write_bytes(b"\x89PNG\0")
    done = spamd("classify", "--state", site / "state", tmp_path)
    lines = [line.split()[::2] for line in done.stdout.decode().splitlines()]
    assert lines == [["spam" if n % 3 else "ham", f"{tmp_path}/{n:03}"] for n in range(800)]
    assert done.returncode == 0 and b"400.png: binary" in done.stderr


def report(*raws):
    parts = [b"\nPlease block these.\n", *(b"Content-Type: message/rfc822\n\n" + raw for raw in raws)]
    header = b"From: ada@example.org\nSubject: Fwd\nContent-Type: multipart/mixed; boundary=cut\n"
    return header + b"".join(b"\n--cut\n" + part for part in parts) + b"\n--cut--\n"


def test_forwarded_reports_teach_the_attached_messages_and_never_their_sender(site, tmp_path):
    (tmp_path / "reports").mkdir()
    for n in range(20):
        (tmp_path / f"reports/{n}").write_bytes(report(mailbag.spam(2 * n), mailbag.spam(2 * n + 1)))
    (tmp_path / "reports/question").write_bytes(mailbag.ham(99))

    def train(*arguments, state="state"):
        done = spamd("train", "--state", tmp_path / state, *arguments)
        assert done.returncode == 0
        return done.stdout.decode(), done.stderr.decode()

    summary, notice = train("--spam", tmp_path / "reports", state="unasked")
    assert "1 spam; 20 skipped" in summary and "20 of the spam look like reports" in notice
    assert "--attached" in notice
    summary, notice = train("--attached", "--spam", tmp_path / "reports")
    assert "40 spam; 1 skipped" in summary and "question: no attached message" in notice
    assert "0 spam; 40 known already" in train("--spam", site / "spam")[0]
    assert train("--spam", site / "spam", "--spam", tmp_path / "reports/0", state="few") == (
        "Learned 0 ham and 41 spam.\n",
        "",
    )
