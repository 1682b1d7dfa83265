"""Headless Chromium, which can resolve no name and so reaches only 127.0.0.1."""

import json
import os
import shutil
from contextlib import contextmanager

import pytest
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

FLAGS = (
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)  # fmt: skip


@contextmanager
def chromium():
    binary, driver = shutil.which("chromium") or shutil.which("chromium-browser"), shutil.which("chromedriver")
    if not binary or not driver:
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    for flag in (*FLAGS, *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else [])):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with pytest.MonkeyPatch.context() as patch:
        for name in ("SE_AVOID_STATS", "SE_OFFLINE", "SE_AVOID_BROWSER_DOWNLOAD"):
            patch.setenv(name, "true")
        with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
            yield Browser(browser)


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def emulate(self, command, **settings):
        self.driver.execute_cdp_cmd(f"Emulation.{command}", settings)

    def reset(self, width=1280, scripts=True):
        self.driver.get("about:blank")
        self.driver.execute_cdp_cmd("Network.clearBrowserCookies", {})
        self.emulate("setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False)
        self.emulate("setScriptExecutionDisabled", value=not scripts)
        self.fetched(), self.complaints()

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def one(self, selector):
        return self.driver.find_element("css selector", selector)

    @property
    def text(self):
        return self.one("main").text

    @contextmanager
    def leaving(self):
        """The block loads another page."""
        before = self.driver.execute_script("return performance.timeOrigin")
        yield
        loaded = "return document.readyState == 'complete' && performance.timeOrigin != arguments[0]"
        WebDriverWait(self.driver, 60, 0.02).until(lambda driver: driver.execute_script(loaded, before))

    def follow(self, selector):
        with self.leaving():
            self.one(selector).click()

    def press(self, keys):
        webdriver.ActionChains(self.driver, duration=0).send_keys(keys).perform()

    def fetched(self):
        """Every address asked for since the last call."""
        events = (json.loads(entry["message"])["message"] for entry in self.driver.get_log("performance"))
        return [one["params"]["request"]["url"] for one in events if one["method"] == "Network.requestWillBeSent"]

    def complaints(self):
        """What the console shows: errors in scripts, and whatever the content security policy blocked."""
        return [entry["message"] for entry in self.driver.get_log("browser")]
