import pytest
from click.testing import CliRunner

from spamd.cli.main import spamd
from spamd.mail.message import Message
from spamd.state.trial import Accuracy, Unknown, compare, other_verdict
from spamd.store import trial, verdicts
from spamd.store.database import Database
from spamd.store.verdicts import VerdictRow
from tests import mailbag
from tests.store.databases import on_both_databases  # noqa: F401


@pytest.mark.parametrize(
    ("header", "spam"),
    [
        ("X-Mailer: none", None),
        ("X-3LM-Status: Yes, score=9.0", None),
        ("X-Spam-Status: Yes, score=9.0\n\tstamp=s.1.0123456789abcdef\nX-Spam-Flag: YES", None),
        ("X-Spam-Status: Yes, score=7.1 required=5.0", True),
        ("x-spam-status:\n no, score=0.1 tests=YES_MAN", False),
        ("X-Spam-Status: No\nX-Spam-Status: Yes", False),
        ("X-Spam-Flag: YES", True),
        ("X-Spam-Flag: NO", False),
        ("X-Spam-Status: No\nX-Spam: Yes", True),
        ("X-Spamd-Result: default: True [16.00 / 15.00];", True),
        ("X-Spamd-Result: default: False [1.00 / 15.00];", False),
        ("X-Rspamd-Action: add header", True),
        ("X-Rspamd-Action: no action", False),
        ("X-Bogosity: Spam, tests=bogofilter, spamicity=0.99", True),
        ("X-Bogosity: Unsure, tests=bogofilter, spamicity=0.52", False),
    ],
)
def test_the_other_filters_verdict_is_read_from_its_headers(header, spam):
    assert other_verdict(Message(mailbag.ham(1, headers=[header]))) is spam


def test_both_filters_are_judged_by_what_users_did_and_the_rest_is_kept_apart(settings, tmp_path):
    story = {
        b"read": (False, False, False),
        b"rescued from the other": (False, True, False),
        b"dragged": (True, False, True),
        b"phishing, deleted": (True, False, None),
        b"untouched": (True, True, None),
    }
    with Database(settings) as database:
        with database.transaction() as connection:
            for identity, (ours, theirs, said) in story.items():
                trial.note(connection, "ada", identity, ours, theirs, False)
                trial.note(connection, "ada", identity, ours, None, said)
        verdicts.record(
            database, [VerdictRow(1, b"dragged", None, True, 9, "smtp", "abc", subject="Win\x1b[2J")]
        )
        found = compare(database)
    assert (found.ham_passed, found.ham_misfiled, found.spam_caught, found.spam_missed) == (2, 0, 1, 0)
    assert (found.other, found.unknown, found.disagreed) == (Accuracy(1, 1, 0, 1), Unknown(0, 1, 1, 0), 3)
    assert [it.truth for it in found.disagreements] == ["unknown", "spam", "ham"]
    config = tmp_path / "config.toml"
    config.write_text(f'mode = "observe"\nstate = "{settings.state}"\ndatabase = "{settings.database}"')
    shown = CliRunner().invoke(spamd, ["status", "--config", str(config)]).stdout
    assert "this filter would have junked 0 (0.00%) good, and missed 0 (0.00%) spam" in shown
    assert "the other filter has junked 1 (50.00%) good, and missed 1 (100.00%) spam" in shown
    assert "this: spam  other: ham   user: spam     abc  ada    Win\\x1b[2J" in shown
