import asyncio
import gc
import itertools
import subprocess
import sys
import threading
import time
import weakref

import pytest

from spamd.envelope import Envelope
from spamd.filter.plugins import guard
from spamd.mail.message import Message
from spamd.plugin import Decision, Findings, Plugin, Points, SpamdError
from tests import mailbag, trained
from tests.plugged import deliver, reasons, scanner_with, settings, untrained
from tests.running import eventually


def action(scanner, raw, user="ada"):
    return asyncio.run(scanner.scan(raw, Envelope("smtp"), [user]))[0]


def answering(name, answer):
    return type(name, (Plugin,), {"adjust": lambda self, case: answer})


def test_a_reason_shows_in_the_header_and_cannot_add_a_field(monkeypatch):
    scanner = scanner_with(monkeypatch, answering("Rude", Points("bad\r\nBcc: x, é", 50)))
    ruled = action(scanner, mailbag.ham(1))
    assert ruled.junk
    assert "BAD_BCC_X_" in dict(ruled.add)["X-Spam-Status"]
    assert not Message(ruled.apply(mailbag.ham(1))).header("bcc")


def test_a_reason_shows_in_the_explanation(monkeypatch):
    filter = scanner_with(monkeypatch, answering("Some", Points("SOME", 1.5))).filter
    explanation = filter.explain(filter.read(Message(mailbag.ham(1))))
    assert ("SOME", 1.5) in explanation.verdict.reasons
    assert sum(clue.points for clue in explanation.clues) == pytest.approx(
        explanation.verdict.score, abs=0.01
    )


def test_the_model_learns_from_a_plugins_terms(monkeypatch):
    class Marks(Plugin):
        mark = "good"

        def terms(self, message):
            return [f"{self.mark}{n}" for n in range(30)]

    filter = scanner_with(monkeypatch, Marks).filter
    Marks.mark = "wicked"
    for n in range(5):
        trained.teach(filter, mailbag.ham(n), True)
    marked = trained.judge(filter, mailbag.ham(99)).score
    Marks.mark = "unseen"
    assert marked > trained.judge(filter, mailbag.ham(99)).score + 0.1


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_an_explicit_decision_outranks_others_in_any_order(monkeypatch, order):
    answers = [Decision("NAMED", True, explicit=True), Decision("INFERRED", False), Points("LESS", -90)]
    scanner = scanner_with(monkeypatch, *(answering(f"P{n}", answers[n]) for n in order))
    assert action(scanner, mailbag.ham(1)).junk


def test_of_equal_decisions_ham_stands(monkeypatch):
    scanner = scanner_with(
        monkeypatch, answering("A", Decision("A", True)), answering("B", Decision("B", False))
    )
    assert not action(scanner, mailbag.spam(1)).junk


@pytest.mark.parametrize("spam", [False, True])
def test_a_users_correction_of_an_exact_copy_outranks_every_plugin(monkeypatch, spam):
    scanner = scanner_with(monkeypatch, answering("Firm", Decision("FIRM", not spam, explicit=True)))
    raw = mailbag.spam(1) if spam else mailbag.ham(1)
    trained.teach(scanner.filter, raw, spam, "ada")
    assert action(scanner, raw, "ada").junk == spam
    assert action(scanner, raw, "bruno").junk != spam


def test_observers_hear_of_verdicts_and_lessons(monkeypatch):
    heard = []

    class Ears(Plugin):
        def on_verdict(self, message, user, verdict):
            heard.append((message.sender, user, verdict.spam))

        def on_lesson(self, lesson):
            heard.append((lesson.kind, lesson.user, lesson.spam))

    scanner = scanner_with(monkeypatch, Ears)
    action(scanner, mailbag.spam(1, sender="x@example.net"))
    trained.teach(scanner.filter, mailbag.ham(1), False, "bruno")
    assert heard == [("x@example.net", "ada", True), ("correction", "bruno", False)]


@pytest.mark.parametrize("hook", ["terms", "adjust", "consult", "on_verdict"])
@pytest.mark.parametrize("error", [RuntimeError("boom\nforged line"), SystemExit("boom")])
def test_a_plugin_that_raises_is_logged_and_skipped(monkeypatch, caplog, hook, error):
    def fail(*arguments):
        raise error

    scanner = scanner_with(
        monkeypatch, type("Broken", (Plugin,), {hook: fail}), answering("Ok", Points("OK", 1))
    )
    verdict = action(scanner, mailbag.spam(1)).verdict
    assert verdict.spam and ("OK", 1) in verdict.reasons
    (line,) = caplog.messages
    assert '"broken"' in line and "boom" in line and "\n" not in line


@pytest.mark.parametrize("answer", [lambda: 3.0, lambda: Points("X", float("nan")), lambda: Points(None, 1)])
def test_a_senseless_answer_is_skipped(monkeypatch, caplog, answer):
    scanner = scanner_with(monkeypatch, type("Odd", (Plugin,), {"adjust": lambda self, case: answer()}))
    assert action(scanner, mailbag.spam(1)).junk
    assert '"odd" failed' in caplog.text


def test_endless_terms_are_cut_off(monkeypatch):
    endless = type("Endless", (Plugin,), {"terms": lambda self, message: map(str, itertools.count())})
    assert len(scanner_with(monkeypatch, endless).filter.read(Message(b"")).extra) == 200


class Costly(Plugin):
    def adjust(self, case):
        began = time.thread_time()
        while "burn" in case.message.subject and time.thread_time() - began <= guard.BUDGET_SECONDS:
            pass
        if "sleep" in case.message.subject:
            time.sleep(1.5 * guard.BUDGET_SECONDS)
        return Points("COSTLY", 1)


def test_a_plugin_that_keeps_overrunning_is_off_until_a_reload(monkeypatch, caplog):
    filter = scanner_with(monkeypatch, Costly).filter
    for _ in range(guard.MOST_OVERRUNS):
        assert "COSTLY" in reasons(filter, mailbag.ham(1, subject="burn"))
    assert "COSTLY" not in reasons(filter, mailbag.ham(1))
    assert len(caplog.messages) == 1
    filter.reconfigure(filter.settings)
    assert "COSTLY" in reasons(filter, mailbag.ham(1))


def test_rare_overruns_and_time_off_the_processor_switch_nothing_off(monkeypatch):
    filter = scanner_with(monkeypatch, Costly).filter
    for subject in ["sleep"] * 12 + (["burn"] + ["quick"] * 60) * 12:
        assert "COSTLY" in reasons(filter, mailbag.ham(1, subject=subject))


def test_a_plugin_that_waits_is_asked_about_all_recipients_at_once(monkeypatch):
    everyone = asyncio.Barrier(3)

    class Remote(Plugin):
        deadline = 30

        async def consult(self, case):
            await everyone.wait()
            return Decision("REMOTE", case.user == "bruno")

    scanner = scanner_with(monkeypatch, Remote)
    actions = asyncio.run(scanner.scan(mailbag.ham(1), Envelope("lmtp"), ["ada", "bruno", None]))
    assert [ruled.junk for ruled in actions] == [False, True, False]


def test_commands_wait_for_a_plugin_too(monkeypatch):
    class Remote(Plugin):
        deadline = 30

        async def consult(self, case):
            await asyncio.sleep(0.01)
            return Points("REMOTE", 1)

    assert "REMOTE" in reasons(scanner_with(monkeypatch, Remote).filter, mailbag.ham(1))


def test_explaining_a_verdict_does_not_ask_again_or_keep_the_message(monkeypatch):
    answers = itertools.count(1)

    class Fickle(Plugin):
        deadline = 30

        async def consult(self, case):
            return Points("FICKLE", next(answers))

    filter = scanner_with(monkeypatch, Fickle).filter
    document = filter.read(Message(mailbag.ham(1)))
    assert filter.judge(document) == filter.explain(document).verdict
    message = weakref.ref(document.message)
    del document
    trained.judge(filter, mailbag.ham(2))
    gc.collect()
    assert message() is None


def test_a_message_whose_plugin_missed_the_deadline_is_not_kept(monkeypatch):
    class Late(Plugin):
        deadline = 0.05

        async def consult(self, case):
            await asyncio.sleep(60)

    filter = scanner_with(monkeypatch, Late).filter
    document = filter.read(Message(mailbag.ham(1)))
    filter.judge(document)
    message = weakref.ref(document.message)
    del document
    eventually(lambda: (gc.collect(), message() is None)[1], 5)


@pytest.mark.parametrize("blocking", [False, True])
def test_mail_goes_on_at_the_deadline_even_if_the_plugin_blocks(monkeypatch, caplog, blocking):
    released = threading.Event()

    class Stuck(Plugin):
        deadline = 0.05

        async def consult(self, case):
            released.wait(60) if blocking else await asyncio.sleep(60)
            return Decision("LATE", False)

    scanner = scanner_with(monkeypatch, Stuck)
    try:
        assert action(scanner, mailbag.spam(1)).junk
        assert trained.judge(scanner.filter, mailbag.spam(1)).spam
    finally:
        released.set()
    assert caplog.text.count('"stuck" gave no answer') == 2


@pytest.mark.parametrize(
    ("plugins", "complaint"),
    [
        ({"link": {}}, 'no plugin named "link" is installed; did you mean "links"'),
        ({"lists": {"blok": []}}, 'unknown setting "plugins.lists.blok"; did you mean "plugins.lists.block"'),
        ({"links": {"mismatch": "high"}}, "plugins.links.mismatch"),
        ({"authentication": {}}, r'\[plugins.authentication\]: set "verify = true"'),
    ],
)
def test_a_wrong_table_is_refused_by_name_and_changes_nothing(plugins, complaint):
    filter = untrained({"lists": {"block": ["example.org"]}})
    before = filter.settings
    with pytest.raises(SpamdError, match=complaint):
        filter.reconfigure(settings(plugins))
    assert filter.settings is before
    assert trained.judge(filter, mailbag.ham(1)).spam


def test_with_no_table_nothing_is_searched_for_and_no_dns_library_is_imported():
    code = (
        "import sys, spamd.filter.scanner as s; s.Filter(s.Settings());"
        "print([name for name in ('importlib.metadata', 'dns', 'dkim') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_an_eager_check_leaves_the_callers_thread_only_to_wait_and_still_has_a_deadline(monkeypatch):
    threads = []

    class Eager(Plugin):
        eager, deadline = True, 0.05

        async def check(self, message, envelope):
            threads.append(threading.current_thread().name)
            if message.subject == "wait":
                await asyncio.sleep(0)
                threads.append(threading.current_thread().name)
                await asyncio.sleep(600)
            return Findings(("checked",))

    scanner, here = scanner_with(monkeypatch, Eager), threading.current_thread().name
    assert deliver(scanner, mailbag.ham(1))[1].findings == ("checked",)
    assert threads == [here]
    assert deliver(scanner, mailbag.ham(1, subject="wait"))[1].findings == ()
    assert threads in ([here, here, "plugins"], [here, here])  # A busy machine may cancel it sooner.
