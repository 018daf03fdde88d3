import base64
import os

import pytest
from playwright.sync_api import expect, sync_playwright

from tests import mailbag, needs
from tests.web.client import WebDaemon

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
HOSTILE = [
    "<img src=x onerror=\"document.title='owned'\">",
    "</span><script>document.title='owned'</script>",
    "&lt;b&gt; ${1+1} {{7*7}} '\"",
    "W" * 190,
    "هل ربحت الجائزة؟",
]
HOSTILE_USER = "<b>o'&neil"

expect.set_options(timeout=60_000)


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


@pytest.fixture(scope="module")
def browser():
    path = needs.program("chromium")
    with sync_playwright() as playwright:
        sandbox = os.geteuid() != 0
        yield playwright.chromium.launch(executable_path=path, args=FLAGS, chromium_sandbox=sandbox)


@pytest.fixture
def page(browser, site):
    """A page that must raise nothing, break no policy, and ask nothing of any other host."""
    page, faults = browser.new_page(), []
    origin = site.link.partition("#")[0]
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "401" in line.text or faults.append(line.text))
    page.on("request", lambda request: request.url.startswith(origin) or faults.append(request.url))
    yield page
    page.close()
    assert not faults


def test_without_the_token_it_shows_nothing_and_asks_for_it(page, site):
    page.goto(site.link.partition("#")[0])
    for token, outcome in [("wrong", "not the right one"), (site.link, "Recent verdicts")]:
        expect(page.get_by_label("Link or token")).to_be_focused()
        assert "example.org" not in page.content()
        page.get_by_label("Link or token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_text(outcome)).to_be_visible()


def test_the_link_opens_it_and_leaves_the_address_bar(page, site):
    page.goto(site.link)
    expect(page.locator("#totals dd").first).to_have_text("13")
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
    for summary in page.locator("summary").all():
        summary.click()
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
    for _ in range(4):
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".why li").first).to_be_visible()


def test_undo_shows_what_it_would_take_back_and_then_does(page, site):
    raw = mailbag.ham(7)
    site.api("teach?label=spam&user=bruno", raw)
    page.goto(site.link)
    page.get_by_label("Undo lessons from bruno").press("Enter")
    confirm = page.get_by_role("button", name="Undo", exact=True)
    expect(page.locator("#undo-preview")).to_contain_text("1 lesson would be undone")
    page.get_by_label("Since").fill("2999-01-01T00:00")
    expect(page.locator("#undo-preview")).to_contain_text("0 lessons would be undone")
    expect(confirm).to_be_disabled()
    page.get_by_label("Since").fill("2020-01-01T00:00")
    expect(confirm).to_be_enabled()
    assert site.api("explain?user=bruno", raw)["verdict"] == "spam"
    confirm.press("Enter")
    expect(page.locator("#undo-preview")).to_contain_text("1 lesson undone")
    assert site.api("explain?user=bruno", raw)["verdict"] == "ham"
    expect(page.locator("#users")).not_to_contain_text("bruno")
