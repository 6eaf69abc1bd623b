"""`python -m rllib_compat_guest.make FOLDER NAME...` trains recipes, each into FOLDER/NAME.

It ends each by writing a file `outcome`, which is empty on success and else holds the error.
"""

from __future__ import annotations

import os
import sys
import traceback
from pathlib import Path

from rllib_compat_guest.releases import installed_ray
from rllib_compat_guest.runtime import private_ray
from rllib_compat_guest.save_restore import prepare_framework
from rllib_compat_guest.scenarios import recipes
from rllib_compat_guest.trainer import train


def main(folder: Path, names: list[str]) -> None:
    known = {recipe.name: recipe for recipe in recipes(installed_ray(), tensorflow=True)}
    prepare_framework(known[names[0]].framework)
    sys.setswitchinterval(2e-4)  # or a spinning learner thread starves the sampling
    with private_ray():
        for name in names:
            (folder / name).mkdir()
            outcome = ""
            try:
                train(known[name], folder / name)
            except Exception:
                outcome = traceback.format_exc()
            (folder / name / "outcome.partial").write_text(outcome, encoding="utf-8")
            os.replace(folder / name / "outcome.partial", folder / name / "outcome")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
    os._exit(0)  # some releases leave learner threads that would keep the process alive
