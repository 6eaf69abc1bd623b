"""Where the installed Ray keeps a class from its examples, which move between releases."""

from __future__ import annotations

from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

from compat.configs.expressions import Named

_EXAMPLES = "ray.rllib.examples."
#: The folders that hold only classes. The others hold scripts, which must not be imported.
_FOLDERS = ("classes", "models", "policy")


@cache
def _modules() -> dict[str, str]:
    """The source of each module in those folders."""
    spec = PathFinder.find_spec("ray")
    root = Path(spec.origin).parent if spec and spec.origin else None
    files = sorted((root / "rllib" / "examples").rglob("*.py")) if root else []
    return {
        ".".join(file.with_suffix("").parts[len(root.parent.parts) :]): file.read_text("utf-8")
        for file in files
        if root and set(file.relative_to(root).parts) & set(_FOLDERS)
    }


def todays_example(named: Named) -> Named | None:
    """Find an example class: in the same module, in a namesake, or else wherever it is unique."""
    if not named.module.startswith(_EXAMPLES):
        return None
    homes = [module for module, text in _modules().items() if f"\nclass {named.name}(" in text]
    namesakes = [it for it in homes if it.rpartition(".")[2] == named.module.rpartition(".")[2]]
    homes = [named.module] if named.module in homes else namesakes or homes
    return Named(homes[0], named.name) if len(homes) == 1 else None
