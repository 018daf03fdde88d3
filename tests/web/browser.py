"""A real browser, whose pages must raise nothing, break no policy, and ask nothing of any other host."""

import os
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests import needs

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module", name="browser")
def chromium():
    path = needs.program("chromium")
    with sync_playwright() as playwright:
        sandbox = os.geteuid() != 0
        yield playwright.chromium.launch(executable_path=path, args=FLAGS, chromium_sandbox=sandbox)


@contextmanager
def page_for(browser, site):
    page, faults = browser.new_page(locale="en-GB"), []
    origin = site.link.partition("#")[0]
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Failed to load resource" in line.text or faults.append(line.text))
    page.on("request", lambda request: request.url.startswith(origin) or faults.append(request.url))
    try:
        yield page
    finally:
        page.close()
    assert not faults
