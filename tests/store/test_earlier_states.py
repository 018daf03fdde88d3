"""The state and the backup of each release, judged by verdicts and rules, since scores may change."""

import json
import random
import tarfile
from compression import zstd

import pytest
from click.testing import CliRunner

from spamd import __version__
from spamd.cli.main import spamd
from spamd.filter.filter import Filter
from spamd.lesson import Kind
from spamd.mail.message import Message
from spamd.model.classifier import Classifier
from spamd.model.snapshot import FIRST_SLOTS
from spamd.settings.root import Settings
from spamd.state.state import State
from tests import mailbag
from tests.store.databases import new_settings
from tests.store.fixture import FIXTURES, Installation, differences, rescan
from tests.trained import judge, teach

each_release = pytest.mark.parametrize("release", sorted(FIXTURES.iterdir()), ids=lambda path: path.name)


def expected(release):
    return json.loads((release / "expected.json").read_text())


def unpack(release, folder):
    folder.mkdir(exist_ok=True)
    (folder / "state.db").write_bytes(zstd.decompress((release / "state.db.zst").read_bytes()))


def changed(settings, probes):
    with State.open(settings) as state:

        def probe(user, text):
            verdict = judge(state.filter, text.encode(), user)
            return {"spam": verdict.spam, "rules": [name for name, _ in verdict.reasons]}

        return differences(probes, probe)


def test_this_version_has_a_fixture():
    assert (FIXTURES / __version__).is_dir(), "run: python -m tests.store.fixture"


@each_release
@pytest.mark.parametrize("form", ["state", "sqlite", "postgresql"])
def test_all_that_was_learned_is_kept_and_can_still_be_undone(tmp_path, release, form):
    settings = new_settings(tmp_path / "state", "sqlite" if form == "state" else form)
    config = tmp_path / "config.toml"
    config.write_text(f'state = "{settings.state}"\ndatabase = "{settings.database}"\nmaildir = "{{user}}"')

    def run(*arguments):
        return CliRunner().invoke(spamd, [*arguments, "--config", str(config)], catch_exceptions=False).stdout

    if form == "state":
        unpack(release, settings.state_folder)
    else:
        run("restore", str(release / "backup"))
    probes = expected(release)["probes"]
    assert changed(settings, probes) == []
    assert json.loads(run("status", "--json"))["lessons"] == expected(release)["lessons"]
    # This replays the release's lessons over its oldest snapshot.
    assert "Took back 3 lessons" in run("undo", "--user", "ada", "--since", "@0")
    assert changed(settings, probes) == ["a junked message", "a junked sender"]


@each_release
def test_the_mail_as_it_lies_teaches_nothing_again_and_new_drags_do(tmp_path, release):
    site = Installation(tmp_path)
    unpack(release, site.state)
    with tarfile.open(release / "mail.tar.xz") as tree:
        tree.extractall(tmp_path)
    assert rescan(site) == []
    assert changed(new_settings(site.state), expected(release)["probes"]) == []


def test_channels_that_a_release_lacked_change_no_margin_until_they_are_learned(tmp_path):
    unpack(FIXTURES / "0.1.0", tmp_path)
    with State.open(new_settings(tmp_path)) as state:
        margin = state.filter.classifier.margin
        for probe in expected(FIXTURES / "0.1.0")["probes"].values():
            terms = state.filter.read(Message(probe["text"].encode())).terms
            assert terms[-1] >= FIRST_SLOTS
            assert margin(terms) == pytest.approx(margin(terms[terms < FIRST_SLOTS]), abs=1e-4)


def test_among_several_users_the_first_release_s_model_reads_recipients_until_it_has_learned_anew(tmp_path):
    unpack(FIXTURES / "0.1.0", tmp_path)
    alone, tree = Filter(Settings()), Filter(Settings(maildir="mail/{user}"))
    with State.open(new_settings(tmp_path)) as state:
        alone.classifier = tree.classifier = state.filter.classifier

    def spread():
        known, other = (
            judge(tree, mailbag.spam(300, to=to)).score for to in ("yann@t.test", "zoe@quux.example")
        )
        return abs(known - other)

    assert judge(tree, mailbag.spam(300)).score == pytest.approx(judge(alone, mailbag.spam(300)).score)
    assert spread() > 0.05
    for n in range(100):
        words = random.Random(n).randbytes(200).hex(" ", 4)
        raw = mailbag.compose(words, words[:20], f"a@{n}.example", serial=n)
        teach(tree, raw, random.Random(n).random() < 0.5, kind=Kind.TRAINING)
    assert spread() == 0
    tree.classifier = Classifier.load([bytes(piece)] for piece in tree.classifier.dump())
    assert spread() == 0
