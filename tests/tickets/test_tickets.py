"""A complaint from start to end, by command, API and page, against a real daemon and its mailboxes."""

import json
import re

import pytest
from playwright.sync_api import expect

from spamd.mail.message import Message
from tests import mailbag
from tests.running import eventually
from tests.store.databases import KINDS, new_settings
from tests.web.browser import chromium, page_for  # noqa: F401
from tests.web.client import WebDaemon

USERS = ("ada", "bruno", "chiara")


class Site(WebDaemon):
    def box(self, user):
        return self.folder / "mail" / user

    def deliver(self, raw, user, folder):
        """Returns the verdict, once the watcher has seen the message arrive in that folder."""
        self.send(raw, f"{user}@t.test")
        return self.await_outcome(Message(raw).header("message-id"), folder)

    def await_outcome(self, id, folder):
        def found():
            listed = self.api(f"verdicts?search={id}")["verdicts"]
            return listed and [it["where"] for it in listed[0]["outcomes"]] == [folder] and listed[0]

        return eventually(found, what=lambda: self.api(f"verdicts?search={id}"))

    def lines(self, *arguments):
        return [json.loads(line) for line in self.command(*arguments, "--json").stdout.splitlines()]


@pytest.fixture(scope="module", params=KINDS)
def site(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tickets")
    site = Site(folder, database=new_settings(folder, request.param).database)
    for user in USERS:
        for path in (site.box(user) / it / part for it in ("", ".Junk") for part in ("cur", "new", "tmp")):
            path.mkdir(parents=True)
    with site:
        for n in range(25):
            site.api("teach?label=ham", mailbag.ham(n))
            site.api("teach?label=spam", mailbag.spam(n))
        yield site


def test_a_junked_message_is_found_mended_and_explained_as_it_was(site):
    raw = mailbag.spam(
        100, subject="=?utf-8?q?Gro=C3=9Fe_Ziehung?=", sender="Lotto Club <club@lotto.example>"
    )
    id = site.deliver(raw, "ada", "Junk")["id"]
    (junked,) = site.inbox(".Junk", site.box("ada"))
    assert f"id={id} " in Message(junked.read_bytes()).header("x-spam-status")
    (found,) = site.lines("history", "--search", "GROSSE z", "--user", "Ada@t.test", "--since", "1h")
    assert (found["id"], found["name"], found["subject"]) == (id, "Lotto Club", "Große Ziehung")
    assert re.search(f"verdict=spam .* id={id} .* message_id={re.escape(found['message_id'])}", site.log)

    assert site.command("mend", id, "--ham").stdout == "Learned as good mail for ada.\nMoved to the Inbox.\n"
    assert site.await_outcome(id, "Inbox")["outcomes"][0]["did"] == ["marked as good mail"]
    assert sum(hour["to_ham"] for hour in site.api("overview")["hours"]) == 25 + 1
    (rescued,) = site.inbox("", site.box("ada"))
    for given in ([id], [rescued, "--user", "ada"]):
        (told,) = site.lines("explain", *given)
        assert (told["then"]["verdict"], told["then"]["score"], told["verdict"]) == (
            "spam",
            found["score"],
            "ham",
        )
        assert sum(clue["points"] for clue in told["then"]["clues"]) == pytest.approx(found["score"])
    again = site.api(f"mend?id={id}&action=ham", b"")["done"]
    assert again == ["It was already learned as good mail for ada.", "It was already out of Junk."]


def test_the_page_mends_a_verdict_and_blocks_its_domain(browser, site):
    id = site.deliver(mailbag.ham(101, sender="news@mail.shop.test"), "bruno", "Inbox")["id"]
    with page_for(browser, site) as page:
        page.goto(site.link)
        page.get_by_label("Search").fill(id)
        expect(page.locator("#verdicts .outcome")).to_have_text(["Inbox"])
        page.locator("#verdicts summary").click()
        page.get_by_role("button", name="Spam", exact=True).click()
        expect(page.locator(".result")).to_have_text("Learned as spam for bruno. Moved to Junk.")
        expect(page.locator(".why h3")).to_have_text([re.compile("Then: ham"), re.compile("Now: spam")])
        expect(page.locator("#verdicts .outcome")).to_have_text("Junk, marked as spam")
        page.get_by_label("What to list").select_option("the whole domain")
        page.get_by_role("button", name="Block").click()
        expect(page.locator(".result")).to_contain_text("Blocked: mail to bruno from every address")
    other = mailbag.ham(102, sender="desk@shop.test")
    assert site.deliver(other, "bruno", "Junk")["notes"] == ["BLOCK_LIST: The sender is on a block list."]
    assert site.api("explain?user=chiara", other)["verdict"] == "ham"


def test_an_unproven_sender_is_allowed_by_its_route_alone(site):
    def judge(n, client):
        return site.api(f"judge?user=chiara&client={client}", mailbag.spam(n, sender="aunt@old.example"))

    site.api(f"mend?id={judge(102, '192.0.2.7')['id']}&action=block&domain=true&site=true", b"")
    first = judge(103, "192.0.2.7")
    (said,) = site.api(f"mend?id={first['id']}&action=allow", b"")["done"]
    assert first["verdict"] == "spam" and "192.0.2.0/24" in said
    assert judge(104, "192.0.2.9")["verdict"] == "ham"
    (forged,) = site.await_verdicts(1, f"?search={judge(105, '198.51.100.7')['id']}")
    assert forged["verdict"] == "spam" and "did not apply" in " ".join(forged["notes"])


def test_a_message_that_is_in_no_mailbox_is_explained_as_it_was_and_cannot_be_taught(site):
    id = site.api("judge?user=chiara", mailbag.spam(106))["id"]
    told = site.api(f"explain?id={id}", b"")
    assert told["then"]["clues"] and told["verdict"] is None and "no watched mailbox" in told["note"]
    assert "no watched mailbox" in site.request(f"/api/mend?id={id}&action=ham", b"").json["error"]
    assert "not one of ada" in site.request(f"/api/mend?id={id}&action=ham&user=ada", b"").json["error"]


def test_an_id_that_names_several_users_or_messages_mends_none(site):
    for n, user in [(107, "ada"), (107, "bruno"), (108, "ada")]:
        site.api(f"judge?user={user}&queue_id=Q{n}", mailbag.ham(n, serial=9999, sender="a@b.example"))
    message_id = site.await_verdicts(3, "?search=<9999.")[0]["message_id"]
    assert "several messages" in site.request(f"/api/mend?id={message_id}&action=block", b"").json["error"]
    assert "went to ada, bruno" in site.request("/api/mend?id=q107&action=block", b"").json["error"]
