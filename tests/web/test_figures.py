"""The page on a month of history, on both databases. Its figures must be those of `spamd status`."""

import json
import time

import pytest
from playwright.sync_api import expect

from spamd.mail.message import Message
from spamd.settings.loading import load
from spamd.state.state import State
from spamd.store import verdicts
from spamd.store.verdicts import VerdictRow
from spamd.terms.likeness import sketch
from tests import mailbag
from tests.store.databases import KINDS, new_settings
from tests.web.browser import chromium, page_for  # noqa: F401
from tests.web.client import WebDaemon

STEP = 1000
"""Seconds between verdicts. Every hour has some, so a period that begins an hour off gives other figures."""
MONTH = 30 * 86400 // STEP


@pytest.fixture(scope="module", params=KINDS)
def site(request, tmp_path_factory):
    folder, now = tmp_path_factory.mktemp("figures"), time.time()
    site = WebDaemon(folder, database=new_settings(folder, request.param).database)
    with State.open(load(site.config, {})) as state:
        alike = sketch(state.filter.read(Message(mailbag.spam(1))).terms)
        month = [
            VerdictRow(
                now - n * STEP,
                b"%16d" % n,
                "ada",
                n % 3 == 0,
                9.0 * (n % 3 == 0),
                "lmtp",
                f"{n:016x}",
                subject=f"Note {n}",
            )
            for n in range(MONTH + 50)
        ]
        campaign = [
            VerdictRow(
                now - 9000 - n,
                b"c%15d" % n,
                f"user{n % 2}",
                n > 0,
                9.0 * (n > 0),
                "lmtp",
                f"c{n}",
                sender="win@prize.example",
                subject=f"Prize {n}",
                sketch=alike,
            )
            for n in range(301)
        ]
        verdicts.record(state.database, month + campaign)
    with site:
        yield site


@pytest.fixture
def page(browser, site):
    with page_for(browser, site) as page:
        page.goto(site.link)
        yield page


def numbers(page, selector):
    return [int(text.replace(",", "")) for text in page.locator(selector).all_text_contents()]


def assert_one_figure_everywhere(page):
    """Returns the ham, spam, rescued and junked that every part of the page shows."""
    expect(page.locator("#users tbody tr").first).to_be_visible()
    messages, spam, rescued, junked = numbers(page, "#totals dd:first-of-type")
    assert numbers(page, "#mail .legend b") == numbers(page, "#scores .legend b") == [messages - spam, spam]
    assert numbers(page, "#corrections .legend b") == [rescued, junked]
    assert [sum(numbers(page, f"#users tbody td:nth-child({n})")) for n in (2, 3, 4)] == [
        messages,
        rescued,
        junked,
    ]
    return [messages - spam, spam, rescued, junked]


def assert_agrees_with_status(page, site):
    for _ in range(2):  # A new hour may begin between the two.
        page.reload()
        shown, status = (
            assert_one_figure_everywhere(page),
            json.loads(site.command("status", "--json").stdout),
        )
        told = [
            status[name][label]
            for name in ("recently_judged", "recently_corrected")
            for label in ("ham", "spam")
        ]
        if shown == told:
            break
    assert shown == told
    return shown


def test_a_week_agrees_with_status_after_an_undo_of_exactly_what_was_shown(page, site):
    site.api("teach?label=spam", mailbag.spam(50))
    for n in range(4):
        site.api("teach?label=spam&user=ada", mailbag.ham(n, subject=f"Dragged {n}"))
    page.reload()
    page.get_by_role("button", name="Undo lessons from ada").click()
    expect(page.locator("#undo-preview .subject")).to_have_text([f"Dragged {n}" for n in (3, 2, 1, 0)])
    site.api("teach?label=ham&user=ada", mailbag.ham(9))
    page.get_by_role("button", name="Undo", exact=True).click()
    expect(page.locator("#undo-preview")).to_contain_text("4 lessons undone")
    expect(page.locator("#totals dd:first-of-type").last).to_have_text("1")
    page.get_by_role("button", name="Close").click()
    expect(page.get_by_role("button", name="Undo lessons from ada")).to_be_focused()
    assert assert_agrees_with_status(page, site)[2:] == [1, 1]
    page.get_by_role("button", name="Undo lessons from ada").click()
    page.get_by_role("button", name="Take back the undo").click()
    expect(page.locator("#undo-preview")).to_contain_text("4 lessons restored")
    assert assert_agrees_with_status(page, site)[2:] == [1, 5]


def test_each_period_agrees_with_itself_or_says_what_it_covers(page, site):
    totals = []
    for period in ("today", "1", "30"):
        page.get_by_label("Period").select_option(period)
        expect(page.get_by_label("Period")).to_have_attribute("data-shown", period)
        totals.append(sum(assert_one_figure_everywhere(page)[:2]))
    assert totals == sorted(totals) and MONTH - 5 < totals[-1] - 301 <= MONTH
    expect(page.locator(".coverage").first).to_be_hidden()
    site.command("forget", "--id", f"{100:016x}")
    page.reload()
    expect(page.locator(".coverage").first).to_contain_text("are still kept")


def test_the_history_is_searched_and_paged(page):
    page.get_by_label("Search").fill("NOTE 4")
    found = [f"Note {n}" for n in (4, *range(40, 50), *range(400, 500))]
    expect(page.locator("#verdicts .subject")).to_have_text(found[:10])
    page.locator("#verdicts").get_by_role("button", name="Show older").press("Enter")
    expect(page.locator("#verdicts .subject")).to_have_text(found[:60])
    expect(page.locator("#verdicts summary").nth(10)).to_be_focused()
    page.get_by_label("Search").fill("zeppelin")
    expect(page.locator("#verdicts")).to_have_text("No verdict that is kept matches.")


def test_a_campaign_has_true_figures_and_opens_to_its_messages(page):
    campaign = page.locator("#campaigns summary").first
    expect(campaign).to_contain_text("300 of 301 in Junk")
    expect(campaign).to_contain_text("win@prize.example → 2 users")
    campaign.click()
    page.locator("#campaigns").get_by_role("button", name="Show older").click()
    expect(page.locator(".members .subject")).to_have_text([f"Prize {n}" for n in range(20)])
    assert page.evaluate("async () => (await import('./dom.js')).percent(300, 301)") == "99.6%"
