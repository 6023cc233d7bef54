import os
import shutil

import pytest

from steerproof.report.folder import write_report
from tests.report.synthetic import hostile_run, typical_run


@pytest.fixture(scope="module")
def run():
    return typical_run()


@pytest.fixture(scope="module")
def folder(run, tmp_path_factory):
    return write_report(run, tmp_path_factory.mktemp("typical"))


@pytest.fixture(scope="module")
def hostile_folder(tmp_path_factory):
    return write_report(hostile_run(), tmp_path_factory.mktemp("hostile"))


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("These tests need chromium on the PATH.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as launched:
        yield launched


@pytest.fixture
def page(browser):
    """An offline page. A script error, a blocked resource or a request for anything but the file fails the test."""
    problems = []
    with browser.new_context(offline=True, viewport={"width": 1280, "height": 800}) as context:
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda request: request.is_navigation_request() or problems.append(request.url))
        yield page
    assert problems == []
