import contextlib
import socket

import pytest
from prometheus_client.parser import text_string_to_metric_families

from spamd.mail.printable import printable
from spamd.web.access import link
from tests import mailbag
from tests.plugged import settings
from tests.running import eventually
from tests.web.client import WebDaemon

CALLS = [
    *((f"/api/{name}", b"x") for name in ("judge", "explain", "teach?label=spam", "undo?user=a&since=0")),
    *((f"/api/{name}", b"") for name in ("mend?id=1&action=ham", "redo?undo=1")),
    *((f"/api/{name}", None) for name in ("overview", "verdicts", "campaigns", "health")),
]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    tables = {
        "dashboard": {"hosts": ["Spamd.t.test"]},
        "network": {"max_message_mb": 2},
        "plugins": {"lists": {"block": ["blocked.example"]}},
    }
    with WebDaemon(tmp_path_factory.mktemp("web"), **tables) as site:
        yield site


def samples(site):
    families = text_string_to_metric_families(site.request("/metrics", token=None).text)
    return {(it.name, *sorted(it.labels.values())): it.value for family in families for it in family.samples}


@pytest.mark.parametrize(("path", "body"), CALLS)
@pytest.mark.parametrize("token", [None, "0" * 32, "é"])
def test_every_call_needs_the_token(site, path, body, token):
    assert site.request(path, body, token=token).status == 401


def test_the_token_does_not_count_in_a_cookie(site):
    assert site.request("/api/verdicts", token=None, Cookie=f"token={site.token}").status == 401


@pytest.mark.parametrize("path", ["/", "/health", "/metrics", "/api/verdicts"])
@pytest.mark.parametrize("host", ["rebound.example", "localhost.example:80", "127.0.0.1.example", ""])
def test_a_foreign_host_is_refused(site, path, host):
    answer = site.request(path, Host=host)
    assert answer.status == 403 and "dashboard.hosts" in answer.text


@pytest.mark.parametrize("host", ["localhost:1", "[::1]:1", "192.0.2.1", "SPAMD.t.test:443"])
def test_our_own_hosts_are_served(site, host):
    assert site.request("/health", token=None, Host=host).json == {"status": "ok"}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://localhost:2"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec_Fetch_Site": "same-site"}, 403),
        ({"Origin": "http://localhost:1", "Sec_Fetch_Site": "same-origin"}, 200),
        ({"Origin": "https://spamd.t.test"}, 200),
    ],
)
def test_other_sites_are_refused_even_with_the_token(site, headers, status):
    assert site.request("/api/explain", b"x", Host="localhost:1", **headers).status == status


@pytest.mark.parametrize("path", ["/", "/page.js", "/api/verdicts", "/nothing", "/../listener.py"])
def test_every_answer_forbids_outside_content_and_caching(site, path):
    headers = site.request(path).headers
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert (headers["Cache-Control"], headers["X-Content-Type-Options"]) == ("no-store", "nosniff")


@pytest.mark.parametrize(
    ("path", "body", "status", "complaint"),
    [
        ("teach", b"x", 400, "label"),
        ("teach?label=junk", b"x", 400, "label"),
        ("judge", b"", 400, "body"),
        ("judge?user=../x", b"x", 400, "no user"),
        ("judge", None, 405, "Not Allowed"),
        ("undo?user=a&since=0&dryrun=true", b"", 400, 'did you mean "dry_run"'),
        ("undo?user=a&since=nan", b"", 400, "since"),
        ("undo?since=0", b"", 400, "user"),
        ("undo?user=a", b"", 400, "since"),
        ("undo?user=a&preview=x", b"", 400, "preview"),
        ("redo?undo=x", b"", 400, "no undo"),
        ("judge?client=mail.example", b"x", 400, "IP address"),
        ("explain?id=absent", b"", 400, "no verdict"),
        ("mend?id=absent&action=ham", b"", 400, "no verdict"),
        ("mend?id=absent&action=delete", b"", 400, "action"),
        ("verdicts?before=x", None, 400, "before"),
        ("overview?hours=99999999", None, 400, "hours"),
    ],
)
def test_a_wrong_request_gets_an_error_that_names_the_cause(site, path, body, status, complaint):
    answer = site.request(f"/api/{path}", body)
    assert answer.status == status and complaint in answer.json["error"]


def test_a_large_message_is_judged_and_one_past_the_limit_is_refused(site):
    assert site.api("judge", mailbag.compose("word " * 400_000))["verdict"] == "ham"
    assert site.request("/api/judge", b"", Content_Length="3000000").status == 413


def test_a_verdict_has_its_reasons_and_the_clues_add_up(site):
    raw = mailbag.ham(1, sender="x@blocked.example")
    judged, explained = site.api("judge", raw), site.api("explain", raw)
    assert judged["verdict"] == "spam" and "BLOCK_LIST" in [reason["name"] for reason in judged["reasons"]]
    assert sum(clue["points"] for clue in explained.pop("clues")) == pytest.approx(judged["score"], abs=0.01)
    assert explained.pop("then")["id"] == judged.pop("id") and explained == judged


def test_judging_takes_the_envelope(site):
    envelope = (
        "client=192.0.2.7&helo=mx.example&mail_from=&login=&queue_id=4Q7x&recipient=ida@t.test&recipient=jo"
    )
    judged = site.api(f"judge?{envelope}", mailbag.ham(30))
    for user in ("ida", "jo"):
        (entry,) = site.await_verdicts(1, f"?user={user}")
        assert (entry["id"], entry["queue_id"], entry["user"]) == (judged["id"], "4Q7x", None)


def test_clues_are_printable_whatever_the_message_holds(site):
    raw = mailbag.compose("+2AA-odd \x1b[2J +2AA-", headers=["Content-Type: text/plain; charset=utf-7"])
    site.api("teach?label=spam&user=ines", raw)
    assert all(printable(clue["text"]) == clue["text"] for clue in site.api("explain", raw)["clues"])


def test_teaching_counts_once_and_the_last_word_stands(site):
    raw = mailbag.ham(2)
    for label, new in [("spam", True), ("spam", False), ("ham", True), ("spam", True)]:
        assert site.api(f"teach?label={label}&user=Greta@t.test", raw) == {"new": new}
        assert site.api("judge?user=greta", raw)["verdict"] == label


def test_undo_takes_back_only_what_its_dry_run_showed(site):
    raw = mailbag.ham(3)
    before = site.api("explain?user=hiro", raw)["score"]
    site.api("teach?label=spam&user=hiro", raw)
    shown = site.api("undo?user=hiro&since=0&dry_run=true", b"")
    assert shown["lessons"] == [{"kind": "correction", "label": "spam", "count": 1}]
    assert site.api("judge?user=hiro", raw)["verdict"] == "spam"
    counted = samples(site)["spamd_lessons_total", "correction", "spam"]
    assert site.api("undo?user=hiro&since=0", b"")["listed"] == shown["listed"]
    assert site.api("explain?user=hiro", raw)["score"] == before
    assert samples(site)["spamd_lessons_total", "correction", "spam"] == counted


def test_undo_in_a_single_mailbox_needs_its_users_own_name(tmp_path):
    with WebDaemon(tmp_path, maildir=tmp_path / "Maildir") as site:
        site.api("teach?label=spam&user=anyone", mailbag.spam(1))
        assert site.request("/api/undo?user=anyone&since=0", b"").status == 400
        assert site.api("undo?user=default&since=0", b"")["lessons"]


def test_the_overview_and_the_history_show_a_users_mail(site):
    site.api("judge?user=farid", mailbag.spam(4, subject="For Farid", sender="x@blocked.example"))
    site.api("teach?label=ham&user=farid", mailbag.ham(4))
    (entry,) = site.await_verdicts(1, "?user=farid")
    assert (entry["subject"], entry["verdict"], entry["way"]) == ("For Farid", "spam", "web")
    assert "BLOCK_LIST" in entry["reasons"]
    overview = site.api("overview")
    assert {"user": "farid", "ham": 0, "spam": 1, "to_ham": 1, "to_spam": 0} in overview["users"]
    assert sum(hour["to_ham"] for hour in overview["hours"]) >= 1
    assert entry["score"] // 1 in [row["score"] for row in overview["scores"]]
    assert "farid" not in site.request("/metrics").text.lower()


def test_the_token_is_never_logged_even_from_a_malformed_request(site):
    for request in (f"GET /?{site.token} \0\r\n", f"GET / HTTP/1.1\r\nAuthorization: {site.token}\0\r\n\r\n"):
        with socket.create_connection(site.addresses["web"], 60) as client:
            client.sendall(request.encode())
            assert b" 400 " in client.recv(100)
    assert site.log.count(site.token) == 1 and "Traceback" not in site.log


def test_metrics_count_every_workers_mail_and_outlast_a_restart_like_the_token(tmp_path):
    with WebDaemon(tmp_path, workers=2, maildir="", history={"keep_days": 0}) as site:
        for n in range(20):
            site.send(mailbag.ham(n))
        site.api("teach?label=spam", mailbag.spam(1))
        eventually(lambda: samples(site)["spamd_verdicts_total", "ham"] == 20)
        assert {(it["sender"], it["subject"]) for it in site.await_verdicts(20)} == {("", "")}
        token = site.token
    with site:
        assert samples(site)["spamd_verdicts_total", "ham"] == 20
        assert samples(site)["spamd_lessons_total", "correction", "spam"] == 1
        assert site.request("/api/overview", token=token).status == 200
        assert site.reload(dashboard={"token": "a-new-token-of-enough-letters"})
        assert site.request("/api/overview", token=token).status == 401
        assert site.request("/api/overview", token="a-new-token-of-enough-letters").status == 200


def test_without_the_database_health_says_so_and_judging_goes_on(tmp_path):
    with WebDaemon(tmp_path) as site:
        assert site.token
        (file,) = [
            path
            for path in site.state.iterdir()
            if path.is_file() and path.read_bytes().startswith(b"SQLite format")
        ]
        file.rename(tmp_path / "away")
        eventually(lambda: site.request("/health").status == 503)
        assert samples(site)["spamd_database_up",] == 0
        assert site.request("/api/teach?label=ham", mailbag.ham(1)).status == 503
        assert site.api("judge", mailbag.ham(1))["verdict"] == "ham"
        (tmp_path / "away").rename(file)
        eventually(lambda: site.request("/health").status == 200)


def test_idle_visitors_cannot_pass_the_limit_on_connections(tmp_path):
    with WebDaemon(tmp_path, network={"max_connections": 2}) as site, contextlib.ExitStack() as stack:
        for answered in (True, True, False):
            client = stack.enter_context(socket.create_connection(site.addresses["web"], 60))
            if answered:
                client.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert bool(client.recv(1000)) == answered


@pytest.mark.parametrize(
    ("address", "start"),
    [("0.0.0.0:80", "127.0.0.1:80"), ("[::]:80", "[::1]:80"), ("mail.t.test:80", "mail.t.test:80")],
)
def test_the_link_names_an_address_that_a_browser_can_open(address, start):
    assert link(b"secret", settings({}, web=address)).startswith(f"http://{start}/#token=")
