import pytest

from spamd.mail.message import Message
from spamd.model.classifier import Classifier
from tests import mailbag, trained
from tests.plugged import AUTHENTICATION, TREE, proof, reasons, untrained
from tests.running import eventually
from tests.web.client import WebDaemon

ADA = "ada@t.test"
SENT = mailbag.ham(1, sender=ADA, to='"Rossi, B. x@example.net" <Yusuf@example.org>,\n hiro@example.com')
OWN_ID = Message(SENT).header("message-id")


def send(filter, raw=SENT):
    filter.teach(filter.sent_lesson(filter.read(Message(raw)), ADA, b"sent"))


def from_(sender, n=1):
    return mailbag.spam(n, sender=sender, headers=proof(sender.partition("@")[2]))


@pytest.fixture
def filter():
    plugins = {"correspondents": {}, "lists": {"block": ["example.com"]}, **AUTHENTICATION}
    filter = trained.trained_filter(maildir=TREE, plugins=plugins)
    send(filter)
    return filter


@pytest.mark.parametrize("field", [f"In-Reply-To: {OWN_ID}", f"References: {OWN_ID}\n <later@example.org>"])
def test_a_reply_stays_out_of_junk_for_its_user_alone(filter, field):
    reply = mailbag.spam(1, headers=[field])
    assert not trained.judge(filter, reply, ADA).spam
    assert "REPLY_TO_OWN_MAIL" in reasons(filter, reply, ADA)
    assert trained.judge(filter, reply, "greta@t.test").spam


def test_someone_written_to_stays_out_of_junk(filter):
    assert not trained.judge(filter, from_("yusuf@example.org"), ADA).spam
    assert "CORRESPONDENT" in reasons(filter, from_("yusuf@example.org"), ADA)


@pytest.mark.parametrize(
    "raw",
    [
        mailbag.spam(1, sender="yusuf@example.org"),
        from_("stranger@example.org"),
        from_("x@example.net"),
        from_("hiro@example.com"),
    ],
    ids=["forged", "stranger", "display name", "blocked"],
)
def test_others_get_no_pass(filter, raw):
    assert {"REPLY_TO_OWN_MAIL", "CORRESPONDENT"}.isdisjoint(reasons(filter, raw, ADA))
    assert trained.judge(filter, raw, ADA).spam


def test_a_false_reply_is_judged_as_for_a_user_who_wrote_to_nobody(filter):
    raw = mailbag.spam(1, sender="yusuf@example.org", headers=["In-Reply-To: <guessed@t.test>"])
    assert {"REPLY_TO_OWN_MAIL", "CORRESPONDENT"}.isdisjoint(reasons(filter, raw, ADA))
    assert trained.judge(filter, raw, ADA) == trained.judge(filter, raw, "greta@t.test")


def test_junking_a_correspondent_drops_them_until_the_user_writes_again(filter):
    trained.teach(filter, from_("yusuf@example.org"), True, ADA)
    assert trained.judge(filter, from_("yusuf@example.org", 2), ADA).spam
    send(filter)
    assert not trained.judge(filter, from_("yusuf@example.org", 2), ADA).spam


def test_notes_are_in_snapshots_and_are_forgotten_with_their_user(filter):
    filter.classifier = Classifier.load([piece] for piece in filter.classifier.dump())
    assert not trained.judge(filter, from_("yusuf@example.org"), ADA).spam
    filter.classifier.forget_user(ADA)
    assert trained.judge(filter, from_("yusuf@example.org"), ADA).spam


def test_sent_mail_moves_no_model(filter):
    before = trained.judge(filter, mailbag.spam(5))
    send(filter, mailbag.spam(5))
    assert trained.judge(filter, mailbag.spam(5)) == before


def test_there_is_no_lesson_in_an_automatic_reply_or_without_the_plugin(filter):
    away = mailbag.ham(1, headers=["Auto-Submitted: auto-replied"])
    assert filter.sent_lesson(filter.read(Message(away)), ADA, b"") is None
    assert untrained({}).sent_lesson(filter.read(Message(SENT)), ADA, b"") is None


def test_a_daemon_learns_from_sent_once_reloaded_and_remembers_after_a_kill(tmp_path):
    reply = mailbag.spam(2, headers=[f"In-Reply-To: {OWN_ID}"])
    with WebDaemon(tmp_path, maildir="") as site:
        assert site.reload(plugins={"correspondents": {}})
        for name in ("tmp", "new", "cur"):
            (site.maildir / ".Sent" / name).mkdir(parents=True)
        (site.maildir / ".Sent/tmp/1").write_bytes(SENT)
        (site.maildir / ".Sent/tmp/1").rename(site.maildir / ".Sent/cur/1:2,S")
        eventually(lambda: "REPLY_TO_OWN_MAIL" in str(site.api("judge", reply)))
        (site.maildir / ".Sent/cur/1:2,S").unlink()
        site.kill()
    assert b"REPLY_TO_OWN_MAIL" in site.command("filter", input=reply, text=False).stdout
