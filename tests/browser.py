"""The machine's own Chromium or Chrome, under Playwright."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

OFFLINE = ("background-networking", "component-update", "sync", "quic")


@contextmanager
def chromium():
    names = ("chromium", "chromium-browser", "google-chrome")
    program = next(filter(None, map(shutil.which, names)), None)
    if not program:
        pytest.skip("Install Chromium to test the page, as with: apt-get install chromium")
    with sync_playwright() as playwright:
        flags = [f"--disable-{name}" for name in OFFLINE]
        yield playwright.chromium.launch(executable_path=program, args=flags)
