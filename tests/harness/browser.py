"""Headless Chromium. For a picture: `python -m tests.harness.browser PAGE PICTURE.png [dark]`."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CHROMIUM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--hide-scrollbars",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


def chromium(page, *flags, dark=False):
    """Open a local page with no network, and return what Chromium prints."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [CHROMIUM, *_FLAGS, f"--user-data-dir={profile}", *flags]
        command += [f"--blink-settings=preferredColorScheme={int(not dark)}"]
        command += ["--no-sandbox"] * (os.getuid() == 0)  # Chromium has no sandbox for root
        command += [Path(page).resolve().as_uri()]
        return subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=120
        ).stdout


if __name__ == "__main__":
    picture = f"--screenshot={Path(sys.argv[2]).resolve()}"
    chromium(sys.argv[1], picture, "--window-size=1340,1040", dark="dark" in sys.argv[3:])
