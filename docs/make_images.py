"""Make the pictures in docs/images by running the code of docs/drawing.md: python docs/make_images.py

The screenshots need `chromium` and `make browsers`.
"""

import contextlib
import re
import shutil
import tempfile
from pathlib import Path

import matplotlib
from PIL import Image
from playwright.sync_api import sync_playwright

DOCS = Path(__file__).resolve().parent
SCREENSHOTS = {"stepper": ("#7", 480, None), "inspector": ("#7", 730, "W"), "movie": ("#150", 720, None)}


def take_screenshots() -> None:
    """Each page at its step, in a window of its height, and with its box selected."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for name, (step, height, box) in SCREENSHOTS.items():
            page = browser.new_page(viewport={"width": 1120, "height": height})
            page.goto(Path(f"{name}.html").resolve().as_uri() + step)
            if box:
                page.get_by_role("button", name=box, exact=True).click()
            page.screenshot(path=f"{name}.png")


def main() -> None:
    matplotlib.use("agg")
    page = (DOCS / "drawing.md").read_text("utf-8")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
        take_screenshots()
        for name in re.findall(r"images/(\w+\.\w+)", page):
            if name.endswith(".png"):  # a palette makes it smaller
                Image.open(name).convert("RGB").quantize(256, Image.Quantize.FASTOCTREE).save(
                    name, optimize=True
                )
            shutil.copy(name, DOCS / "images")


if __name__ == "__main__":
    main()
