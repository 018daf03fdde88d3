import base64
import re
import signal
import smtplib
import socket

import pytest
from playwright.sync_api import expect

from tests import mailbag
from tests.running import eventually
from tests.web.browser import chromium, page_for  # noqa: F401
from tests.web.client import WebDaemon

HOSTILE = [
    "<img src=x onerror=\"document.title='owned'\">",
    "</span><script>document.title='owned'</script>",
    "&lt;b&gt; ${1+1} {{7*7}} '\"",
    "W" * 190,
    "هل ربحت الجائزة؟",
    "👩\u200d💻 می\u200cخواهم Prix\xa0: ご注文\u3000確認",
]
HOSTILE_USER = "<b>o'&neil"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with WebDaemon(tmp_path_factory.mktemp("page")) as site:
        site.api("teach?label=ham&user=ada", mailbag.ham(1))
        site.api("teach?label=spam&user=ada", mailbag.spam(1))
        for n in range(8):
            site.api("judge?user=ada", mailbag.spam(1, subject=HOSTILE[0], serial=100 + n))
        for n, subject in enumerate(HOSTILE):
            encoded = f"=?utf-8?b?{base64.b64encode(subject.encode()).decode()}?="
            raw = mailbag.compose(HOSTILE[1], encoded, serial=n, headers=["Content-Type: text/html"])
            site.api("judge?user=%3Cb%3Eo'%26neil", raw)
        site.await_verdicts(8 + len(HOSTILE))
        yield site


@pytest.fixture
def page(browser, site):
    with page_for(browser, site) as page:
        yield page


def test_without_the_token_it_shows_nothing_and_asks_for_it(page, site):
    page.goto(site.link.partition("#")[0])
    for token, outcome in [("wrong", "not the right one"), (site.link, "Recent verdicts")]:
        expect(page.get_by_label("Link or token")).to_be_focused()
        assert "example.org" not in page.content()
        page.get_by_label("Link or token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_text(outcome).first).to_be_visible()


def test_the_link_opens_it_and_leaves_the_address_bar(page, site):
    page.goto(site.link)
    expect(page.locator("#totals dd").first).to_have_text("14")
    assert site.token not in page.url
    page.reload()
    expect(page.locator("#health")).to_have_text("Filtering")


@pytest.mark.parametrize("width", [320, 1280])
def test_hostile_text_stays_text_and_within_the_screen(page, site, width):
    page.set_viewport_size({"width": width, "height": 700})
    page.goto(site.link)
    expect(page.locator("#campaigns .subject").first).to_have_text(HOSTILE[0])
    page.get_by_label("Whose verdicts").select_option(HOSTILE_USER)
    expect(page.locator("#verdicts .subject")).to_have_text(HOSTILE[::-1])
    assert page.locator("#verdicts .subject").all_text_contents() == HOSTILE[::-1]
    for summary in page.locator("#verdicts summary, #campaigns summary").all()[: len(HOSTILE) + 1]:
        summary.click()
    expect(page.locator(".members summary").first).to_be_visible()
    assert page.locator("main img, main script, main bdi *").count() == 0
    assert page.title() == "spamd"
    assert page.evaluate("() => document.documentElement.scrollWidth") <= width


def test_charts_and_clues_can_be_read_by_keyboard(page, site):
    page.goto(site.link)
    expect(page.locator("#mail .legend")).to_contain_text("Spam")
    page.keyboard.press("Tab")
    expect(page.get_by_label("Period")).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Home")
    expect(page.locator("#mail .legend b")).to_have_text(["0", "0"])
    expect(page.locator("#verdicts summary").first).to_be_visible()
    for _ in range(5):
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".why h3").first).to_be_visible()


def test_undo_shows_what_it_would_take_back_and_then_does(page, site):
    raw = mailbag.ham(7)
    site.api("teach?label=spam&user=bruno", raw)
    page.goto(site.link)
    page.get_by_label("Undo lessons from bruno").press("Enter")
    confirm = page.get_by_role("button", name="Undo", exact=True)
    expect(page.locator("#undo-preview")).to_contain_text("1 lesson would be undone")
    page.get_by_label("Since").fill("9999-12-31T00:00")
    expect(page.locator("#undo-preview")).to_contain_text("That is in the future.")
    expect(confirm).to_be_disabled()
    page.get_by_label("Since").fill("2020-01-01T00:00")
    expect(confirm).to_be_enabled()
    assert site.api("explain?user=bruno", raw)["verdict"] == "spam"
    confirm.press("Enter")
    expect(page.locator("#undo-preview")).to_contain_text("1 lesson undone")
    assert site.api("explain?user=bruno", raw)["verdict"] == "ham"
    expect(page.locator("#users")).not_to_contain_text("bruno")
    page.keyboard.press("Escape")
    expect(page.get_by_role("heading", name="Users")).to_be_focused()


def test_on_a_phone_names_and_clues_are_whole(page, site):
    page.set_viewport_size({"width": 320, "height": 700})
    page.goto(site.link)
    page.locator("#verdicts summary").last.click()
    expect(page.locator(".why li").first).to_be_visible()
    cut = """(all) => all.filter((it) => it.scrollWidth > it.clientWidth + 1).map((it) => it.textContent)"""
    assert page.locator(".line, .why li > *, #users td").evaluate_all(cut) == []
    assert page.locator("#users tbody td").first.bounding_box()["width"] > 200


def test_the_period_and_the_search_outlast_a_reload(page, site):
    page.goto(site.link)
    page.get_by_label("Period").select_option("Today")
    page.get_by_label("Search").fill("www")
    expect(page.locator("#verdicts .subject")).to_have_text(["W" * 190])
    page.reload()
    expect(page.get_by_label("Period")).to_have_value("today")
    expect(page.locator("#verdicts .subject")).to_have_text(["W" * 190])


def test_a_proxys_error_is_a_sentence_and_leaves_no_other_users_rows(page, site):
    page.clock.install()
    page.goto(site.link)
    page.get_by_label("Whose verdicts").select_option("ada")
    expect(page.locator("#verdicts summary")).to_have_count(8)
    page.route("**/api/**", lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"))
    page.get_by_label("Whose verdicts").select_option(HOSTILE_USER)
    page.get_by_label("Period").select_option("30")
    sentence = "spamd does not answer: a server in front of it replied with status 502."
    expect(page.locator("#verdicts")).to_have_text(sentence)
    expect(page.locator("#problem")).to_have_text(sentence)
    expect(page.get_by_label("Period")).to_have_value("7")
    page.unroute("**/api/**")
    page.clock.fast_forward(30_000)
    expect(page.locator("#verdicts summary")).to_have_count(len(HOSTILE))
    expect(page.locator("#health")).to_have_text("Filtering")


def test_a_frozen_daemon_is_noticed_while_a_verdict_is_open(page, site):
    page.clock.install()
    page.goto(site.link)
    page.locator("#verdicts summary").first.click()
    expect(page.locator(".now")).to_contain_text("Now")
    site.process.send_signal(signal.SIGSTOP)
    try:
        page.clock.run_for(25_000)
        expect(page.locator("#problem")).to_have_text("spamd does not answer.")
        expect(page.locator("#health")).to_have_text("In trouble")
        expect(page.locator("#age")).to_have_text(re.compile(r"Figures from [2-9]\d seconds ago"))
    finally:
        site.process.send_signal(signal.SIGCONT)
    page.clock.run_for(5_000)
    expect(page.locator("#health")).to_have_text("Filtering")
    expect(page.locator(".why")).to_be_visible()


def test_a_new_site_says_what_to_do_and_a_dead_relay_is_trouble(browser, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        relay = f"127.0.0.1:{closed.getsockname()[1]}"
        with WebDaemon(tmp_path, relay=f"smtp://{relay}") as site, page_for(browser, site) as page:
            page.clock.install()
            page.goto(site.link)
            expect(page.locator("#advice")).to_contain_text("spamd setup")
            expect(page.locator("#health")).not_to_have_text("Filtering")
            with pytest.raises(smtplib.SMTPException):
                site.send(mailbag.ham(1))
            eventually(lambda: site.request("/health", token=None).status == 503)
            assert relay in site.request("/health", token=None).json["problems"][0]
            page.clock.run_for(5_000)
            expect(page.locator("#health")).to_have_text("In trouble")
            expect(page.locator("#problem")).to_contain_text(relay)


def test_in_observe_mode_it_compares_the_filters_and_leads_to_a_disagreement(browser, tmp_path):
    box = tmp_path / "Maildir"
    with WebDaemon(tmp_path, mode="observe", maildir=box) as site, page_for(browser, site) as page:
        site.send(mailbag.ham(1, subject="Wrongly flagged", headers=["X-Spam-Flag: YES"]))
        site.send(mailbag.ham(2, headers=["X-Spam-Flag: NO"]))
        flagged = site.inbox()[0]
        flagged.rename(box / "cur" / f"{flagged.name}:2,RS")
        eventually(lambda: site.api("overview")["trial"]["other"]["ham_misfiled"])
        site.await_verdicts(2)
        page.goto(site.link)
        expect(page.locator("#health")).to_have_text("Observing")
        expect(page.locator(".accuracy tbody td:nth-child(2)")).to_have_text(["0 (0%)", "1 (100%)"])
        page.locator("#trial").get_by_role("link", name="Wrongly flagged").click()
        expect(page.locator("#verdicts .subject")).to_have_text(["Wrongly flagged"])
        expect(page.locator("#verdicts .outcome")).to_have_text("Inbox, read, answered")
