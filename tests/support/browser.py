"""Chromium on a watch's console, as a phone or a desktop."""

import os
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.support.services import PATIENCE, program

DEVICES = {
    "phone": {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True},
    "desktop": {"viewport": {"width": 1280, "height": 800}},
}
# Controls that a screen reader could not name, or a finger not hit; and sideways scrolling.
_FLAWS = """(width) => [
    ...[...document.querySelectorAll("a, button, input, select")]
        .filter((own) => own.checkVisibility())
        .filter((own) => !(own.ariaLabel || own.textContent || own.labels?.length
            || own.querySelector("[alt]")) || (own.matches(".button") && own.offsetHeight < 44))
        .map((own) => own.outerHTML),
    ...document.documentElement.scrollWidth > width ? ["too wide"] : [],
]"""


@contextmanager
def chromium():
    expect.set_options(timeout=1000 * PATIENCE)
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-gpu"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=offline)


class Visitor:
    """``noise`` has script errors, refusals by the page's policy, and requests to other hosts."""

    def __init__(self, browser, url, device="desktop", cookies=()):
        self.url, self.device, self.noise = url, device, []
        self.context = browser.new_context(**DEVICES[device], reduced_motion="reduce")
        self.context.set_default_timeout(1000 * PATIENCE)
        self.context.add_cookies([{"name": n, "value": v, "url": url} for n, v in cookies])
        self.page = page = self.context.new_page()
        self.main, self.banners = page.get_by_role("main"), page.locator("#banners")
        page.on("pageerror", lambda error: self.noise.append(error))
        page.on("console", lambda own: "Failed to load" in own.text or self.noise.append(own.text))
        page.on("request", lambda own: url in own.url or self.noise.append(own.url))

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure:
            print(self.noise, self.page.locator("body").inner_text())
        noise = [own for own in self.noise if not str(own).startswith("data:")]
        self.context.close()
        assert not noise

    def open(self, path=""):
        self.page.goto(f"{self.url}/#/{path}")

    def press(self, name, within=None):
        scope = within or self.page
        named = {"name": name, "exact": True}
        control = scope.get_by_role("button", **named).or_(scope.get_by_role("link", **named))
        (control.tap if self.device == "phone" else control.click)()

    def fill(self, **fields):
        for label, value in fields.items():
            self.main.get_by_label(label.replace("_", " ")).first.fill(value)

    def sees(self, *texts):
        for text in texts:
            expect(self.page.locator("body")).to_contain_text(text, use_inner_text=True)

    def tab_to(self, name):
        """By the keyboard alone."""
        for _ in range(80):
            self.page.keyboard.press("Tab")
            own = "document.activeElement.ariaLabel ?? document.activeElement.innerText"
            if self.page.evaluate(own).split("\n")[0] == name:
                return
        raise AssertionError(f"No Tab reaches {name}.")

    def inspect(self, name):
        """With FEDFIRE_TEST_SCREENSHOTS, a folder, it also keeps a picture of the page."""
        if folder := os.environ.get("FEDFIRE_TEST_SCREENSHOTS"):
            self.page.screenshot(path=Path(folder, f"{self.device}-{name}.png"))
        assert self.page.evaluate(_FLAWS, self.page.viewport_size["width"]) == []
