"""`make screenshots`: takes the manual's screenshots. The demo's two runs must have ended."""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

PAGES = {"heatmap": "/runs/1/heatmap/", "run": "/runs/1/", "compare": "/compare/?run=1&run=2"}

if __name__ == "__main__":
    sign_in_link = sys.argv[1]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(base_url=sign_in_link, viewport={"width": 1280, "height": 860})
        page.goto(sign_in_link)
        for name, path in PAGES.items():
            page.goto(path)
            page.wait_for_timeout(1500)  # until the curves are drawn
            page.screenshot(path=Path(__file__).parents[1] / "docs" / "images" / f"{name}.png")
