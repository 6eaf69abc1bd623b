"""Install the pinned packages, grade their envs by both routes, and write the matrix's rows."""

import argparse
import os
import sys
import tempfile
import time
import tomllib
import traceback
from importlib.metadata import version
from pathlib import Path

import compat
from compat.envs.findings import summarise
from compat.matrix.causes import of_failure
from compat.matrix.expectations import load_expectations, update_file
from compat.matrix.reporting.reports import write_reports
from compat.matrix.results import CellResult
from compat.stacks.installer import source_flags, uv
from rllib_compat_guest.runtime import private_ray
from tests.envs.real.cases import all_cases
from tools.schedule import EXPECTATIONS


def install(root):
    groups = tomllib.loads(Path(__file__).with_name("pins.toml").read_text())
    for name, pins in groups.items():
        where = ["--python", sys.executable, "--target", root / name]
        uv(
            ["pip", "install", "--no-deps", *where, *source_flags(extra_indexes=True), *pins],
            f"install {name}",
        )
    # Tianshou's Ray actors import gym too.
    sys.path.append(str(root / "common"))
    paths = [os.environ.get("PYTHONPATH"), str(root / "common")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    return {name: root / name for name in groups}


def caveats(case):
    """What diagnosis says that the adapter cannot mend. Only ElegantRL's envs have any."""
    if case.convention != "ElegantRL style":
        return ()
    return tuple(found.problem for found in compat.diagnose(case.factory) if not found.adaptable)


def grade(case, route):
    from tools.env_proof.stages import prove

    stages, started = [], time.monotonic()
    try:
        prove(case, adapted=route == "migrated", enter=stages.append)
        outcome = {"status": "passed", "caveats": caveats(case) if route == "migrated" else ()}
    except Exception as error:
        stage, message = stages.pop(), summarise(error)
        outcome = {"status": "failed", "stage": stage, "error": message}
        outcome |= {"cause": of_failure("env", stage, message), "log": traceback.format_exc()}
    ray, seconds = version("ray"), round(time.monotonic() - started, 2)
    details = {"passed": tuple(stages), "seconds": seconds, "command": "nox -s real_envs"}
    result = CellResult("env", "any", case.name, ray, route, **outcome, **details)
    print(f"{case.name} {route}: {result.status} {result.error or ''}", flush=True)
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("reports/real-envs"))
    parser.add_argument("-k", default="", help="only the cases with this in their name")
    parser.add_argument("--update", action="store_true", help="write the expectations")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        cases = [case for case in all_cases(install(Path(root))) if arguments.k in case.name]
        if not cases:
            parser.error(f"no case has {arguments.k!r} in its name")
        with private_ray():
            results = [grade(case, route) for case in cases for route in ("stock", "migrated")]
    write_reports(arguments.output, results)
    known = (
        update_file(EXPECTATIONS, results) if arguments.update else load_expectations(EXPECTATIONS)
    )
    surprises = [f"{it.key}: {text}" for it in results if (text := known.surprise(it))]
    return "\n".join(surprises) or 0


if __name__ == "__main__":
    sys.exit(main())
