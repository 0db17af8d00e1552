"""Pages in headless Chromium. `open_page` is a fixture of every test."""

import shutil
from pathlib import Path

import pytest

QUIET = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
"""Beside the flags by which Playwright itself stops Chromium's background traffic."""


@pytest.fixture(scope="module")
def chromium():
    """For one module only, since Playwright holds the thread's event loop while it runs."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def open_page(chromium):
    """Opens a file, or the address of a test's own server, and returns Playwright's page.

    The test fails if the page logs an error, or asks for anything but that file or that server.
    """
    faults = []
    context = chromium.new_context(viewport={"width": 1280, "height": 800})

    def open_page(where):
        address = where.resolve().as_uri() if isinstance(where, Path) else where
        own = address if isinstance(where, Path) else "/".join(address.split("/")[:3]) + "/"

        def check(route):
            if route.request.url.startswith(own):
                route.continue_()
            else:
                faults.append(f"asked for {route.request.url}")
                route.abort()

        page = context.new_page()
        page.route("**/*", check)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.stack or error.message))
        page.goto(address)
        assert not faults
        return page

    open_page.faults = faults
    yield open_page
    context.close()
    assert not faults
