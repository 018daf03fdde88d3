"""`spamd allow` and `spamd block`, and the lists in the state."""

import json

import pytest
from click.testing import CliRunner

from spamd.cli.main import spamd
from spamd.doctor.authentication import check_senders
from spamd.errors import SpamdError
from spamd.state.state import State
from tests import mailbag
from tests.plugged import AUTHENTICATION, TREE, deliver, names, proof, received, settings
from tests.running import Daemon, eventually

HOME, ELSEWHERE = "198.51.100.7", "203.0.113.9"


@pytest.fixture
def state(tmp_path):
    with State.open(settings(AUTHENTICATION, state=str(tmp_path), maildir=TREE)) as state:
        state.scanner.observers.append(state.history.observe)
        yield state


def arrive(state, client=HOME, sender="gran@example.org", user="a@t.test", headers=()):
    raw = mailbag.ham(1, sender=sender, headers=[*headers, received(client)])
    action, _ = deliver(state.scanner, raw, "lmtp", user)
    state.history.flush()
    return names(action)


def problems(state):
    return [it for it in check_senders(state.settings, state.database) if it.level == "problem"]


def test_an_entry_that_cannot_apply_says_so_at_once_on_the_verdict_and_in_doctor(state):
    arrive(state)
    cure = "`spamd allow gran@example.org --route 198.51.100.0/24`"
    assert cure in state.lists.add("Gran <GRAN@example.org>", allow=True)
    assert arrive(state) == ["ALLOW_UNPROVEN"]
    assert [cure in it.cure for it in problems(state)] == [True]
    assert arrive(state, headers=proof("example.org")) == ["ALLOW_LIST"]
    assert problems(state) == []


def test_a_sender_with_no_proof_is_allowed_by_their_usual_route_alone(state):
    with pytest.raises(SpamdError, match="no usual route"):
        state.lists.add("gran@example.org", True, route="usual")
    for _ in range(3):
        arrive(state, ELSEWHERE, headers=["Authentication-Results: mx.t.test; dmarc=fail (p=reject)"])
    for client in (HOME, HOME, ELSEWHERE):
        arrive(state, client)
    assert "198.51.100.0/24" in state.lists.add("gran@example.org", True, route="usual")
    assert arrive(state, "198.51.100.200") == ["ALLOW_LIST"]
    assert arrive(state, ELSEWHERE) == ["ALLOW_OTHER_ROUTE"]
    assert arrive(state, sender="other@example.org") == []
    assert problems(state) == []


def test_a_route_can_be_the_service_that_sends_for_them(state):
    sent_by = ["Authentication-Results: mx.t.test; spf=pass smtp.mailfrom=b@out.mailer.test"]
    arrive(state, headers=sent_by)
    assert "out.mailer.test" in state.lists.add("example.org", True, route="usual")
    assert arrive(state, ELSEWHERE, headers=sent_by) == ["ALLOW_LIST"]
    assert arrive(state, headers=[sent_by[0].replace("pass", "fail")]) == ["ALLOW_OTHER_ROUTE"]


def test_a_route_that_any_forger_could_take_is_refused(state):
    for n in range(10):
        arrive(state, sender=f"a@{n}.test")
    for route, complaint in (
        (f"{HOME}/24", "most of your mail"),
        ("0.0.0.0/0", "too wide"),
        ("a b", "neither"),
    ):
        with pytest.raises(SpamdError, match=complaint):
            state.lists.add("gran@example.org", True, route=route)
    assert state.lists.entries() == []


def test_stored_entries_and_those_in_the_settings_have_one_order_and_outlast_a_reload(state):
    assert "replaces" not in state.lists.add("gran@example.org", True, "a@t.test", HOME)
    assert "comes first: gran@example.org on a@t.test's allow list" in state.lists.add("example.org", False)
    written = {"lists": {"block": ["gran@example.org"], "allow": ["son@example.org"]}}
    state.filter.reconfigure(settings(AUTHENTICATION | written, maildir=TREE))
    assert arrive(state) == ["ALLOW_LIST"]
    assert arrive(state, user="b@t.test") == ["BLOCK_LIST"]
    assert arrive(state, sender="son@example.org") == ["ALLOW_UNPROVEN", "BLOCK_LIST"]
    assert "replaces its allow entry" in state.lists.add("gran@example.org", False, "a@t.test")
    assert arrive(state) == ["BLOCK_LIST"]


@pytest.mark.parametrize(
    "entry", ["", "*", "a@", "a.test, b.test", "192.0.2.1", "http://a.test/", "a\n@b.test"]
)
def test_what_is_no_sender_is_refused(state, entry):
    with pytest.raises(SpamdError, match="neither an address nor a domain"):
        state.lists.add(entry, False)


def test_the_commands_list_and_remove_and_entries_follow_their_user(tmp_path):
    (tmp_path / "config.toml").write_text(f'state = "{tmp_path}/state"\nmaildir = "{tmp_path}/{{user}}"\n')

    def run(*words):
        result = CliRunner().invoke(
            spamd, [*words, "--config", f"{tmp_path}/config.toml"], catch_exceptions=False
        )
        assert result.exit_code == 0, result.output
        return result

    def listed(name):
        return [(it["entry"], it["user"]) for it in map(json.loads, run(name, "--json").stdout.splitlines())]

    assert listed("allow") == []
    assert "no effect yet" in run("allow", "Bücher.example", "--user", "Ada@t.test").stdout
    run("block", "@example.net")
    assert "xn--bcher-kva.example" in run("allow").stdout
    with pytest.raises(SpamdError, match="it is on ada's allow list"):
        run("allow", "bücher.example", "--remove")
    run("backup", f"{tmp_path}/backup")
    run("block", "example.net", "--remove")
    assert listed("block") == []
    run("rename", "ada", "eva")
    assert listed("allow") == [("xn--bcher-kva.example", "eva")]
    run("forget", "--user", "eva")
    assert listed("allow") == []
    run("restore", f"{tmp_path}/backup")
    assert listed("allow") + listed("block") == [("xn--bcher-kva.example", "ada"), ("example.net", None)]


def test_every_worker_of_a_running_daemon_follows_the_lists(tmp_path):
    with Daemon(tmp_path, workers=2) as daemon:
        numbers = iter(range(10_000))

        def junked():
            before = len(daemon.inbox(".Junk"))
            for _ in range(6):
                daemon.send(mailbag.ham(next(numbers)))
            return len(daemon.inbox(".Junk")) - before

        daemon.command("block", "example.org")
        eventually(lambda: junked() == 6)
        daemon.command("block", "example.org", "--remove")
        eventually(lambda: junked() == 0)


def test_a_users_entry_says_why_it_cannot_settle_a_shared_verdict(state):
    state.lists.add("gran@example.org", True, "a@t.test", HOME)
    assert arrive(state, user=None) == ["ALLOW_SHARED_VERDICT"]


def test_with_one_mailbox_an_entry_is_removed_whether_or_not_it_names_the_user(tmp_path):
    with State.open(settings({}, state=str(tmp_path))) as state:
        state.lists.add("example.org", False, "default")
        state.lists.remove("example.org", False)
        assert state.lists.entries() == []


@pytest.mark.parametrize(
    ("plugins", "others", "level"),
    [
        ({}, {}, "note"),
        ({"authentication": {"verify": True}}, {}, "ok"),
        (AUTHENTICATION, {}, "note"),
        (AUTHENTICATION, {"milter": "127.0.0.1:10027"}, "problem"),
    ],
)
def test_doctor_advises_verifying(state, plugins, others, level):
    [finding] = check_senders(settings(plugins, **others), state.database)
    assert (finding.level, "verify = true" in finding.cure) == (level, level != "ok")


def test_doctor_tells_when_the_results_of_our_hosts_prove_nobody(state):
    for n in range(50):
        arrive(state, sender=f"a@{n}.test")
    assert ["None of the last 50" in it.text for it in problems(state)] == [True]
    verifying = settings({"authentication": {"verify": True}})
    assert ['"relays"' in it.cure for it in check_senders(verifying, state.database)] == [True]


def test_an_entry_for_a_whole_free_mail_domain_says_so(state):
    assert ["strangers" in state.lists.add(it, True) for it in ("gmail.com", "a@gmail.com")] == [True, False]
