"""Real browsers, and the other programs that the pages are checked with."""

import os
import shutil

import pytest

PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True}
PROJECTOR = {"viewport": {"width": 1280, "height": 720}}
PATIENCE = 120_000  # milliseconds to wait for a condition, on a machine that may be busy


def lacking(what):
    """Skip, except where every test must run."""
    if os.environ.get("TINYGRAD_EDU_BROWSERS") == "required":
        pytest.fail(f"needs {what}")
    pytest.skip(f"needs {what}", allow_module_level=True)


def program(*names):
    """The path of one of these programs."""
    return next(filter(None, map(shutil.which, names)), None) or lacking(f"{names[0]} on the PATH")


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    is_chromium = request.param == "chromium"
    path = program("chromium", "chromium-browser", "google-chrome") if is_chromium else program("firefox-esr")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        kind, channel = (playwright.chromium, None) if is_chromium else (playwright.firefox, "moz-firefox")
        with kind.launch(executable_path=path, channel=channel, timeout=PATIENCE) as running:
            yield running


@pytest.fixture
def visit(browser, tmp_path):
    """Opens an address, or a page's text. No page may raise an error, or ask for another file."""
    contexts, faults = [], []

    def opened(what, screen=PROJECTOR, place=""):
        contexts.append(browser.new_context(**screen))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE)
        if what.startswith("http"):
            page.goto(what)
            return page
        (file := tmp_path / f"{len(contexts)}.html").write_text(what, "utf-8")
        address = file.as_uri()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda asked: asked.url.startswith((address, "data:")) or faults.append(asked.url))
        page.goto(address + place)
        return page

    yield opened
    for context in contexts:
        context.close()
    assert faults == []
