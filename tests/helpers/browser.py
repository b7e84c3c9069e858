"""Drives the Chromium on PATH, headless. Nothing is downloaded and no statistics are sent."""

import json
import os
import shutil
from contextlib import contextmanager

import pytest
from axe_selenium_python import Axe
from selenium import webdriver

PHONE = 360
DESKTOP = 1100
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def resize(self, width):
        self.driver.execute_cdp_cmd(
            "Emulation.setDeviceMetricsOverride",
            {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False},
        )

    def open(self, path, *, width=DESKTOP, dark=False, media="screen"):
        self.resize(width)
        self.driver.execute_cdp_cmd("Emulation.setScrollbarsHidden", {"hidden": True})
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self.driver.execute_cdp_cmd(
            "Emulation.setEmulatedMedia", {"media": media, "features": [scheme]}
        )
        self.driver.get_log("performance")  # forget the previous page's requests
        self.driver.get(path if isinstance(path, str) else path.as_uri())

    def evaluate(self, expression):
        """The value of a JavaScript expression. The page's own policy does not bind it."""
        return self.driver.execute_script(f"return {expression}")

    def text(self, selector="body"):
        return self.evaluate(f"document.querySelector({json.dumps(selector)}).innerText")

    def count(self, selector):
        return self.evaluate(f"document.querySelectorAll({json.dumps(selector)}).length")

    def sideways_scroll(self):
        """How many pixels wider than the window the page is."""
        return self.evaluate(
            "document.documentElement.scrollWidth - document.documentElement.clientWidth"
        )

    def barriers(self):
        """What axe-core finds wrong with the page: each rule, and the first element to break it."""
        axe = Axe(self.driver)
        axe.inject()
        found = axe.run(options={"resultTypes": ["violations"]})["violations"]
        return {each["id"]: each["nodes"][0]["html"][:200] for each in found}

    def requests(self):
        """What the page has asked for since it was opened, refused or not, besides itself."""
        events = [json.loads(e["message"])["message"] for e in self.driver.get_log("performance")]
        urls = [
            event["params"]["request"]["url"]
            for event in events
            if event["method"] == "Network.requestWillBeSent"
        ]
        page = self.driver.current_url
        return [url for url in urls if url != page and not url.startswith("data:")]


@contextmanager
def chromium():
    """A Browser, for a module's fixture. With no Chromium the test skips, but in CI it fails."""
    binary = shutil.which("chromium") or shutil.which("chromium-browser")
    chromedriver = shutil.which("chromedriver")
    if not (binary and chromedriver):
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("needs chromium and chromedriver on PATH (Debian: chromium, chromium-driver)")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    options.set_capability("goog:loggingPrefs", {"performance": "ALL"})
    for flag in FLAGS:
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium does not start as root without it
    # Given a driver's path, Selenium never starts its manager, which downloads and reports.
    with webdriver.Chrome(options, webdriver.ChromeService(chromedriver)) as driver:
        yield Browser(driver)
