"""Chromium under Playwright, with pages that fail a test if they complain or reach outside."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

MARKUP = "<script>window.ran=1</script><img src=x onerror='window.ran=1'>"

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
_PATIENCE_MS = 60_000


@contextmanager
def chromium(executable):
    """Playwright occupies the thread's event loop, so keep this no longer than a test module."""
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=_QUIET)


@contextmanager
def visit(browser, url, *, failed_requests=False, **options):
    """Chromium logs each refused or unanswered request, which `failed_requests` allows."""
    home, complaints = url.partition("#")[0], []

    def check_message(message):
        excused = failed_requests and message.text.startswith("Failed to load resource")
        if message.type in ("error", "warning") and not excused:
            complaints.append(message.text)

    def check_request(request):
        if not request.url.startswith((home, "data:", "blob:")):
            complaints.append(f"a request for {request.url}")

    with browser.new_context(locale="en-GB", **options) as context:
        context.set_default_timeout(_PATIENCE_MS)
        page = context.new_page()
        page.on("console", check_message)
        page.on("pageerror", complaints.append)
        page.on("request", check_request)
        page.goto(url)
        yield page
        assert page.evaluate("window.ran") is None, "a user's text ran as a script"
    assert not complaints


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
