import pytest

from tests.judges.programs import program


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def visit(browser):
    """Open a page in a far time zone. It must ask for nothing and raise nothing."""
    visited, requests, errors = [], [], []
    page = browser.new_page(
        offline=True, timezone_id="Asia/Tokyo", viewport={"width": 1240, "height": 1100}
    )
    page.set_default_timeout(90_000)
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))

    def open_(path):
        visited.append(path.as_uri())
        page.goto(path.as_uri())
        return page

    yield open_
    page.close()
    assert (requests, errors) == (visited, [])
