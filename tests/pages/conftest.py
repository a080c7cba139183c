import shutil

import pytest

# Chromium otherwise calls home when it starts. Playwright itself adds --no-sandbox, which root needs.
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="session")
def chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("needs Chromium on PATH")


@pytest.fixture(scope="module")
def browser(chromium):
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def page(browser):
    """A phone's tab. A script error, a dialog, an outside asset or sideways scrolling fails the test."""
    page = browser.new_page(viewport={"width": 380, "height": 800})
    problems, requested = [], []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda message: "Content Security Policy" in message.text and problems.append(message.text))
    page.on("request", lambda request: requested.append(request.url))
    yield page
    assert not problems
    assert all(url.startswith(page.url) for url in requested)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.close()
