"""Headless Chromium on the dashboard, watched for errors and for requests to any other host."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
_PATIENCE_MILLISECONDS = 30_000


@contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert path, "These tests need Chromium on the PATH, such as Debian's package `chromium`."
    expect.set_options(timeout=_PATIENCE_MILLISECONDS)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=_QUIET) as it:
        yield it


@contextmanager
def signed_in(browser, web, refusals=0, **options):
    """A page that has followed a sign-in link. The browser logs each of the `refusals` that a test causes."""
    complaints = []

    def watch(request):
        if not request.url.startswith(f"{web.url}/"):
            complaints.append(f"a request to {request.url}")

    with browser.new_context(base_url=web.url, **options) as context:
        context.on("request", watch)
        context.on("console", lambda message: complaints.append(message.text))  # CSP's reports come here
        context.on("weberror", lambda error: complaints.append(str(error.error)))
        page = context.new_page()
        page.goto(f"/signin?token={web.local.keys.link(name='desk')}")
        yield page
        assert ["status of 422" in each for each in complaints] == [True] * refusals, complaints
