"""A page in Chromium."""

import shutil

import pytest


@pytest.fixture(name="page")
def page_fixture():
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=browser).new_page()
