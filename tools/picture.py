"""Renew the README's picture of the results page, from the results in a reports folder."""

from __future__ import annotations

import argparse
import io
from pathlib import Path

from PIL import Image

from compat.errors import CompatError
from compat.matrix.reporting.reports import matrix_page
from compat.matrix.results import load_results
from tools.browser import CHROMIUM, chromium

_WIDTH = 1366
#: The picture ends after this many scenarios of the first grid.
_SCENARIOS = 5


def draw(page_text: str, picture: Path) -> None:
    with chromium() as browser:
        page = browser.new_page(viewport={"width": _WIDTH, "height": 900}, color_scheme="light")
        page.set_content(page_text)
        scenarios = page.locator(".grid .first")
        last = scenarios.nth(min(_SCENARIOS, scenarios.count() - 1))
        height = last.evaluate("row => Math.round(row.getBoundingClientRect().top)")
        top = page.screenshot(
            full_page=True, clip={"x": 0, "y": 0, "width": _WIDTH, "height": height}
        )
    Image.open(io.BytesIO(top)).save(picture, optimize=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", nargs="?", type=Path, default=Path("reports"))
    parser.add_argument("-o", "--output", type=Path, default=Path("docs/matrix.png"))
    arguments = parser.parse_args()
    if CHROMIUM is None:
        parser.error("The picture needs Chromium on the PATH.")
    try:
        draw(matrix_page(load_results(arguments.reports)), arguments.output)
    except CompatError as error:
        parser.error(str(error))
    print(f"Wrote {arguments.output}")


if __name__ == "__main__":
    main()
