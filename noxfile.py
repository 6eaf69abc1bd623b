"""Every session builds what it needs. nox itself may run on any Python from 3.9 on."""

from __future__ import annotations

import os
import sys
from pathlib import Path

import nox

ROOT = Path(__file__).resolve().parent
sys.path.insert(0, str(ROOT))

from compat import CompatError, stacks  # noqa: E402
from compat.stacks import cache  # noqa: E402
from tools import development  # noqa: E402

nox.options.default_venv_backend = "none"

REAL_SCRIPTS = "tests/code/test_real.py"
EVERY_ADVICE = "tests/advice/test_every_fixture.py"


def python(session: nox.Session, *arguments: str, stack: stacks.Stack | None = None) -> None:
    """Run Python in the current stack's lock, with this checkout installed."""
    try:
        venv = development.development_env(ROOT, stack)
    except CompatError as error:
        session.error(str(error))
    path = os.pathsep.join([str(venv.python.parent), *os.get_exec_path()])
    variables = {"PATH": path, "RAY_USAGE_STATS_ENABLED": "0", **cache.bytecode_variables()}
    session.run(str(venv.python), *arguments, env=variables)


@nox.session
def lint(session: nox.Session) -> None:
    """Run ruff on all code, and mypy and the import rules on the package."""
    python(session, "-m", "ruff", "check", ".")
    python(session, "-m", "ruff", "format", "--check", ".")
    python(session, "-m", "mypy")
    linter = development.development_env(ROOT).folder / "bin" / "lint-imports"
    session.run(str(linter), "--no-logo", env={"PYTHONPATH": str(ROOT / "compat" / "guest")})


@nox.session
def tests(session: nox.Session) -> None:
    """Run the unit tests. Arguments go to pytest."""
    names = ("matrix", "cluster", "package", "manual", "recording", "targets")
    apart = (f"--ignore=tests/{name}" for name in names)
    nightly = (f"--ignore={file}" for file in (EVERY_ADVICE, REAL_SCRIPTS))
    python(session, "-m", "pytest", *apart, *nightly, *session.posargs)


@nox.session(default=False)
def make_checkpoints(session: nox.Session) -> None:
    """Train fixtures in the historical stacks. Takes --stack V, --scenario S and -o DIR."""
    python(session, "-m", "compat", "make", *session.posargs)


@nox.session(default=False)
def compat_tests(session: nox.Session) -> None:
    """Grade every cell in the current stack, and write reports/. Arguments go to pytest."""
    python(session, "-m", "pytest", "tests/matrix", *session.posargs)


@nox.session(default=False)
def compat_latest(session: nox.Session) -> None:
    """Like compat_tests, in the newest Ray release with nothing pinned."""
    latest = stacks.find_stack("latest")
    python(session, "-m", "pytest", "tests/matrix", *session.posargs, stack=latest)


@nox.session(default=False)
def picture(session: nox.Session) -> None:
    """Renew docs/matrix.png from the results in reports/, or in the folder that is named."""
    python(session, "-m", "tools.picture", *session.posargs)


@nox.session(default=False)
def schedule(session: nox.Session) -> None:
    """Run a step of the scheduled matrix: plan, merge or propose."""
    python(session, "-m", "tools.schedule", *session.posargs)


@nox.session(default=False)
def real_envs(session: nox.Session) -> None:
    """Adapt the environments of the real gym, Tianshou and ElegantRL packages."""
    python(session, "-m", "tests.envs.real", *session.posargs)


@nox.session(default=False)
def recording(session: nox.Session) -> None:
    """Train in releases that are not listed, then record, check and migrate what they saved."""
    python(session, "-m", "pytest", "tests/recording", *session.posargs)


@nox.session(default=False)
def targets(session: nox.Session) -> None:
    """Migrate and convert for earlier releases of Ray, and migrate onto mounted and full disks."""
    python(session, "-m", "pytest", "tests/targets", *session.posargs)


@nox.session(default=False)
def advice(session: nox.Session) -> None:
    """Follow what inspect advises for every fixture, with its probe and its manifest taken away."""
    python(session, "-m", "pytest", EVERY_ADVICE, *session.posargs)


@nox.session(default=False)
def scripts(session: nox.Session) -> None:
    """Hold check-code to real releases: train fixed scripts, and measure its recall."""
    python(session, "-m", "pytest", REAL_SCRIPTS, *session.posargs)
    python(session, "-m", "tests.code.figures")


@nox.session(default=False)
def sweep(session: nox.Session) -> None:
    """Hold random agents to their own releases. Takes --seed S, --agents N, --stack V, -o DIR."""
    python(session, "-m", "tools.sweep", *session.posargs)


@nox.session(default=False)
def properties(session: nox.Session) -> None:
    """Give our parsers random and damaged input. Takes --minutes M and --seed S."""
    python(session, "-m", "tests.properties", *session.posargs)


@nox.session(default=False)
def cluster(session: nox.Session) -> None:
    """Run check and migrate on a two-node cluster and an S3 server, all on loopback."""
    python(session, "-m", "pytest", "tests/cluster", *session.posargs)


@nox.session(default=False)
def package(session: nox.Session) -> None:
    """Install from a wheel and from a git URL, and run the commands outside the checkout."""
    python(session, "-m", "pytest", "tests/package", *session.posargs)


@nox.session(default=False)
def manual(session: nox.Session) -> None:
    """Run the commands and the Python that the README and the docs show."""
    python(session, "-m", "pytest", "tests/manual", *session.posargs)


@nox.session(default=False)
def bench(session: nox.Session) -> None:
    """Measure each figure beside its baseline. Name benchmarks to run only those."""
    python(session, "-m", "benchmarks", *session.posargs)


@nox.session(default=False)
def defaults(session: nox.Session) -> None:
    """Take each release's default configs from its stack, and write the key reference."""
    python(session, "-m", "tools.regenerate", *session.posargs)


@nox.session(default=False)
def names(session: nox.Session) -> None:
    """Take each release's modules, classes and keywords from its stack, for check-code."""
    python(session, "-m", "compat.code.survey")


@nox.session(default=False)
def lock(session: nox.Session) -> None:
    """Write the locks again: of the named stacks, or of all. `tools` names the development lock."""
    names = session.posargs or [*(stack.ray for stack in stacks.all_stacks()), "tools"]
    try:
        for name in (name for name in names if name != "tools"):
            session.log(", ".join(it.name for it in stacks.write_locks(stacks.find_stack(name))))
        if {"tools", stacks.current_stack().ray} & set(names):
            session.log(development.lock_tools(ROOT).name)
    except CompatError as error:
        session.error(str(error))


@nox.session(default=False)
def clean(session: nox.Session) -> None:
    """Free the disk that built stacks take."""
    session.log(f"Removed {sum(stacks.clean().values()) / 1e9:.1f} GB.")
