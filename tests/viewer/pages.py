"""A real browser. A test file imports `browser` and `page`, and so shares one Chromium among its tests."""

import shutil

import pytest

OFFLINE = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
CLIPBOARD = ["clipboard-read", "clipboard-write"]
TABS = ("Timeline", "Plan", "Roles", "Diagnosis", "Conversation")


def expect(locator):
    from playwright import sync_api

    sync_api.expect.set_options(timeout=20_000)
    return sync_api.expect(locator)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert path, "These tests need Chromium on PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE.split())


def _is_fault(line):
    """Chromium also logs a server that has gone, and a request that was refused with a reason."""
    return line.type == "error" and not any(sign in line.text for sign in ("net::", "of 400", "of 409"))


@pytest.fixture
def page(browser):
    """A test fails on any script error, breach of the page's policy, or error shown in the page."""
    with browser.new_context(viewport={"width": 1360, "height": 820}, permissions=CLIPBOARD) as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("console", lambda line: _is_fault(line) and errors.append(line.text))
        yield page
        assert not errors
        trouble = page.locator("#trouble").text_content()  # once, since the server may be stopping meanwhile
        assert not trouble or trouble.startswith("The viewer does not answer")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def said(page):
    return page.locator(".lane-row .text")


def node(view, step_id):
    return view.locator(f'.node[data-step="{step_id}"]')


def check_step(view, step_id, state, *rules):
    expect(node(view, step_id).locator(".badge")).to_have_text(state)
    expect(node(view, step_id).locator(".rule")).to_have_text(list(rules))
