"""Resolving a stack to exact versions.

Resolving as of a few weeks after the release gives the versions that its users had. torch and a
user's additions come on top with no such date, so that stacks can share one torch. A lock holds
no URL and no `+cpu` suffix, and leaves the CUDA libraries to torch's own pins, so the same lock
installs a CPU or a CUDA build.
"""

from __future__ import annotations

import datetime
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from compat.errors import StackError
from compat.outputs import write_text
from compat.stacks.cache import cache_root, guard, short_digest
from compat.stacks.catalog import LOCKS, Stack
from compat.stacks.installer import source_flags, uv
from compat.stacks.pythons import find_python

GRACE = datetime.timedelta(weeks=4)
_ACCELERATOR = re.compile(r"(nvidia-.*|cuda-.*|triton)==")
#: It declares an extra that no current tool can parse. So we state its needs to uv, and an old pip
#: installs it.
UNPARSABLE = "gym==0.21.0"
_UV_SETTINGS = """
[[dependency-metadata]]
name = "gym"
version = "0.21.0"
requires-dist = ["numpy>=1.18.0", "cloudpickle>=1.2.0"]
"""


def build_flags(stack: Stack, scratch: Path) -> list[str]:
    """uv's flags that let the stack's source distributions build."""
    if not stack.build_pins:
        return []
    (scratch / "build.txt").write_text("\n".join(stack.build_pins))
    (scratch / "uv.toml").write_text(_UV_SETTINGS)
    return [f"--build-constraints={scratch / 'build.txt'}", f"--project={scratch}"]


def resolve(
    stack: Stack, requirements: Sequence[str], *, prefer: Sequence[str] = (), dated: bool = False
) -> list[str]:
    """Exact pins for the requirements, keeping to `prefer` where they allow it."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "lock.txt")
        output.write_text("\n".join(prefer))
        arguments = [
            "pip",
            "compile",
            "-",
            "--no-header",
            "--no-annotate",
            f"--output-file={output}",
        ]
        arguments += [f"--python={find_python(stack.python)}", *build_flags(stack, Path(folder))]
        arguments += source_flags(extra_indexes=bool(stack.additions) and not dated)
        if dated:
            arguments.append(f"--exclude-newer={stack.released + GRACE}")
        uv(arguments, f"resolve {stack.name}", stdin="\n".join(requirements))
        lines = [line for line in output.read_text().splitlines() if line and line[0] not in "# "]
    return [
        re.sub(r"^(torch==[^+]+)\+.*", r"\1", pin) for pin in lines if not _ACCELERATOR.match(pin)
    ]


def _lock_text(stack: Stack, extra: str | None) -> str:
    if extra is not None and extra not in stack.extras:
        raise StackError(f"{stack.name} has no extra {extra!r}.")
    of_its_day = [f"ray[rllib]=={stack.ray}", "packaging", "setuptools", *stack.pins]
    if extra:
        of_its_day += stack.extras[extra]
    on_top = [*([] if extra else [f"torch=={stack.torch}"]), *stack.additions]
    pins = resolve(stack, of_its_day, dated=True)
    if on_top:
        overridden = {_project(requirement) for requirement in stack.additions}
        kept = [
            each for each in of_its_day + on_top[: not extra] if _project(each) not in overridden
        ]
        pins = resolve(stack, [*kept, *stack.additions], prefer=pins)
    header = f"# {stack.label(extra)} on Python {stack.python}. Written by `nox -s lock`."
    return "\n".join([header, *pins, ""])


def _project(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement, maxsplit=1)[0].lower().replace("_", "-")


def lock_file(stack: Stack, extra: str | None = None) -> Path:
    """The stack's lock, written first if there is none. An unlisted stack's lies in the cache."""
    if stack.listed:
        path = LOCKS / f"{stack.label(extra)}.txt"
    else:
        path = cache_root() / "locks" / short_digest(repr(stack)) / f"{stack.label(extra)}.txt"
    if not path.exists():
        with guard(cache_root() / "locks" / path.name):
            if not path.exists():
                write_text(path, _lock_text(stack, extra))
    return path


def write_locks(stack: Stack) -> list[Path]:
    """Resolve a listed stack and its extras again."""
    if not stack.listed:
        raise StackError(f"Ray {stack.ray} has no entry in stacks.toml. Add one first.")
    texts = {
        LOCKS / f"{stack.label(extra)}.txt": _lock_text(stack, extra)
        for extra in (None, *stack.extras)
    }
    for path, text in texts.items():
        write_text(path, text)
    return list(texts)
