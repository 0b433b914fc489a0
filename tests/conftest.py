import os
import shutil

import pytest

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
PHONE, SIZE_LIMIT = 375, 2_000_000


@pytest.fixture(scope="module")
def browser():
    found = shutil.which("chromium") or shutil.which("chromium-browser")
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, args=QUIET)


@pytest.fixture
def view(browser):
    """Opens a page at a phone's width with every fold open, and checks what must hold of any page."""
    context = browser.new_context(viewport={"width": PHONE, "height": 800})

    def view(path):
        page, complaints, requests = context.new_page(), [], []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.resolve().as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
        assert complaints == []
        assert requests == [path.resolve().as_uri()]
        assert path.stat().st_size < SIZE_LIMIT
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE
        assert page.locator("script, img, iframe, object, [src], [onerror], [onload]").count() == 0
        assert page.locator("svg:not([role=img][aria-label])").count() == 0
        ids = page.evaluate("[...document.querySelectorAll('[id]')].map(element => element.id)")
        assert len(ids) == len(set(ids))
        return page

    yield view
    context.close()
