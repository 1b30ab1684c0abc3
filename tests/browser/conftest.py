"""A signed-in browser page."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=90_000)


@pytest.fixture
def page(server):
    """A signed-in page. The test fails if it logs an error or sends a request to another host."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium is not on PATH")
    offline_flags = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-quic",
    ]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=offline_flags).new_page(
            base_url=server.url
        )
        errors = page.errors = []  # a test that causes errors on purpose clears this
        page.on("pageerror", errors.append)
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on(
            "request",
            lambda request: (
                request.url.startswith((server.url, "data:")) or errors.append(request.url)
            ),
        )
        page.goto(server.command("link").strip())
        yield page
        assert errors == []
