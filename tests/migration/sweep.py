"""Train `variants.py` in a real stack, into fixtures that `rllib-compat check` can grade.

    python -m tests.migration.sweep DIR RAY old|new torch|tf|tf2 [VARIANT]...

RAY may be a release that is not listed. A variant that the release cannot train is reported and
left out. `tests/migration/fixtures` holds a selection made this way.
"""

import subprocess
import sys
from pathlib import Path

from compat.fixtures.guests import work_folder
from compat.fixtures.store import write_fixture
from compat.stacks import build, find_stack
from rllib_compat_guest.recipe_config import spell
from tests.migration import variants

ROOT = Path(__file__).resolve().parents[2]


def sweep(out, ray, api, framework, names):
    stack = find_stack(ray)
    venv = build(stack, None if framework == "torch" else "tf")
    with work_folder() as work:
        command = [venv.python, "-m", variants.__name__, work, api, framework, *names]
        variables = {**venv.environment(work / "home", [ROOT]), "TMPDIR": str(work)}
        run = subprocess.run(command, cwd=work, env=variables, capture_output=True, text=True)
        for name in names:
            recipe = variants.recipe(name, stack.ray, api, framework)
            if (work / name / "record.json").exists():
                _publish(recipe, work / name, out / stack.name / recipe.name)
            else:
                error = work / name / "error"
                text = error.read_text() if error.exists() else run.stderr or "It was not reached."
                print(f"{stack.name}/{recipe.name}: {text.strip().splitlines()[-1][:200]}")


def _publish(recipe, work, folder):
    fields = {
        "stack": recipe.ray,
        "scenario": recipe.name,
        "algorithm": recipe.scenario.algorithm,
        "framework": recipe.framework,
        "env": f"{variants.__name__}.Noise",
        "config": spell(recipe),
        "migrate": {"import": [variants.__name__], "set": {"env": f"{variants.__name__}:Noise"}},
    }
    write_fixture(work, folder, fields, replace=True)


if __name__ == "__main__":
    sweep(Path(sys.argv[1]), *sys.argv[2:5], sys.argv[5:] or list(variants.VARIANTS))
