import json
import re
import shutil
import subprocess
import sys

import pytest

from tests import mailbag, needs


def evaluate(*arguments):
    command = [sys.executable, "-m", "spamd", "evaluate", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def figures(*arguments):
    done = evaluate(*arguments, "--json")
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    root = tmp_path_factory.mktemp("replay") / "made"
    lines = []
    for label, make in (("ham", mailbag.ham), ("spam", mailbag.spam)):
        (root / label).mkdir(parents=True)
        for n in range(60):
            (root / label / str(n)).write_bytes(make(n))
            lines.append((n, f"{label} ../{label}/{n}"))
    (root / "full").mkdir()
    (root / "full/index").write_text("".join(line + "\n" for _, line in sorted(lines)))
    return root


def test_a_folder_an_archive_an_index_and_own_mail_give_the_same_figures(corpus):
    saved = corpus / "full/saved-on-windows"
    saved.write_bytes(
        b"\xef\xbb\xbf\r\n"
        + (corpus / "full/index")
        .read_bytes()
        .upper()
        .replace(b"/SPAM", b"/spam")
        .replace(b"/HAM", b"/ham")
        .replace(b"\n", b" \r\n\r\n")
    )
    archive = shutil.make_archive(corpus, "xztar", corpus.parent, corpus.name)
    expected = figures(corpus)
    assert (expected["messages"], expected["ham_misfiled"]) == (120, 0)
    assert 0 < expected["spam_missed"] < 10
    for arguments in ([archive], [saved], ["--ham", corpus / "ham", "--spam", corpus / "spam"]):
        assert figures(*arguments) == expected


def test_results_and_report_are_written_and_the_state_is_not(corpus, tmp_path):
    told = figures(
        corpus, "--results", tmp_path / "r", "--report", tmp_path / "r.html", "--state", tmp_path / "s"
    )
    lines = [
        re.fullmatch(r"(\S+) judge=(\w+) class=(\w+) score=(\S+)", line)
        for line in (tmp_path / "r").read_text().splitlines()
    ]
    assert [line[1] for line in lines] == (corpus / "full/index").read_text().split()[1::2]
    assert sum(line[2] != line[3] for line in lines) == told["errors"]
    assert all((float(line[4]) >= 5) == (line[3] == "spam") for line in lines)
    page = (tmp_path / "r.html").read_text()
    assert page.count("<svg") == 3
    assert not re.search(r'(src|href)="[^#]', page)
    assert not (tmp_path / "s").exists()


@pytest.mark.parametrize("model", ["3lm-paper", "centroid", "artc", "knn"])
def test_other_models_learn_too(corpus, model):
    assert figures(corpus, "--model", model, "--feedback", "full")["errors"] < 30


@pytest.mark.parametrize(
    ("index", "said"),
    [
        ("ham a\nspma b\n", 'line 2: "spma b"'),
        ("ham missing\n", "missing: No such file"),
        ("\n", "lists no messages"),
    ],
)
def test_a_bad_index_is_told_in_one_line(tmp_path, index, said):
    (tmp_path / "index").write_text(index)
    done = evaluate(tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert said in done.stderr


@pytest.mark.parametrize("model", ["3lm", "centroid"])
def test_worker_processes_change_no_score_and_pass_on_their_errors(corpus, tmp_path, model):
    lines, scores = (corpus / "full/index").read_text().splitlines(keepends=True), []
    for times in (1, 7):
        (corpus / "full/long").write_text("".join(lines * times))
        figures(corpus / "full/long", "--model", model, "--results", tmp_path / "r")
        scores.append((tmp_path / "r").read_text().splitlines()[: len(lines)])
    assert scores[0] == scores[1]
    (corpus / "full/long").write_text("".join([*lines * 7, "ham missing"]))
    done = evaluate(corpus / "full/long")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "missing: No such file" in done.stderr


def test_the_spamassassin_corpus_is_ranked_as_well_as_promised():
    assert figures(needs.corpus("spamassassin"), "--feedback", "full")["one_minus_roca_percent"] <= 0.07


def test_trec07p_is_filed_as_well_as_promised():
    told = figures(needs.corpus("trec07p"))
    assert told["messages"] == 75_419
    assert told["errors"] <= 125
    assert told["ham_misfiled"] <= 45


def test_spam_is_thinned_to_a_share_and_first_contacts_are_counted(corpus):
    told = figures(corpus, "--spam-share", 0.25)
    assert (told["ham"], told["spam"]) == (60, 20)
    assert (told["first_contacts"], told["first_contacts_misfiled"]) == (8, 0)
