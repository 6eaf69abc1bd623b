"""The names of one installed release, read from its files. Nothing of it is imported."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

from compat.code.roles import PACKAGES, RLLIB_ROLES, TUNE_CLASSES, role_of
from compat.code.survey.outline import Definition, Import, Outline, outline
from compat.releases.names import ALGORITHMS, ENV_IDS, ITSELF, KEY_ALIASES, State

Names = dict[str, dict[str, State]]
#: Most files are the same in many releases.
_outlines: dict[tuple[bytes, bool], Outline] = {}
#: Of these packages, only the names and the modules directly inside are taken.
_ALSO = ("ray", "ray.train")


class Installed:
    """The Ray in one `site-packages` folder."""

    def __init__(self, site_packages: Path) -> None:
        self.root = site_packages
        constants = self._text("ray/train/v2/_internal/constants.py")
        self.train_v2 = "env_bool(V2_ENABLED_ENV_VAR, True)" in constants
        self._modules: dict[str, Outline | None] = {}

    def _text(self, *paths: str) -> str:
        files = [self.root / path for path in paths if (self.root / path).is_file()]
        return files[0].read_text(encoding="utf-8") if files else ""

    def _path(self, module: str) -> Path:
        return self.root.joinpath(*module.split("."))

    def _read(self, module: str) -> Outline | None:
        path = self._path(module)
        for file in (path / "__init__.py", path.with_suffix(".py")):
            if file.is_file():
                source = file.read_bytes()
                key = hashlib.sha1(source).digest(), self.train_v2 and b"is_v2_enabled" in source
                if key not in _outlines:
                    _outlines[key] = outline(source, train_v2=self.train_v2)
                return _outlines[key]
        return Outline() if path.is_dir() else None

    def module(self, name: str) -> Outline | None:
        if name not in self._modules:
            self._modules[name] = self._read(name) if name.partition(".")[0] == "ray" else None
        return self._modules[name]

    def _absolute(self, module: str, origin: Import) -> str:
        if not origin.level:
            return origin.module
        parts = module.split(".") + ["__init__"] * self._path(module).is_dir()
        return ".".join(filter(None, [*parts[: -origin.level], origin.module]))

    def bound(self, module: str) -> dict[str, Definition | Import]:
        """Every name in a module, with those that `import *` brings."""
        found = self.module(module) or Outline()
        names: dict[str, Import] = {}
        for star in found.stars:
            origin = self._absolute(module, star)
            names |= {it: Import(origin, it) for it in self.bound(origin) if it[0] != "_"}
        return {**names, **found.names}

    def find(self, module: str, name: str, depth: int = 0) -> tuple[str, Definition] | None:
        """What a name is in the end, and the module that defines it."""
        found = self.bound(module).get(name)
        if found is None or depth > 8:
            return None
        if isinstance(found, Import):
            return self.find(self._absolute(module, found), found.name or "", depth + 1)
        return (found.same_as and self.find(module, found.same_as, depth + 1)) or (module, found)

    def _lineage(self, module: str, definition: Definition) -> Iterator[Definition]:
        yield definition
        for base in definition.bases:
            found = self.find(module, base)
            if found and found[1] is not definition:
                yield from self._lineage(*found)

    def module_names(self) -> list[str]:
        """The modules that users may import from."""
        children = [(package, it.stem) for package in _ALSO for it in self._path(package).glob("*")]
        names = {f"{package}.{it}" for package, it in children if re.fullmatch(r"[a-z]\w*", it)}
        names = set(filter(self.module, names))
        for package in PACKAGES:
            for file in self._path(package).rglob("*.py"):
                parts = file.relative_to(self.root).with_suffix("").parts
                parts = parts[: parts.index("tests") + 1] if "tests" in parts else parts
                if all(part.isidentifier() for part in parts):
                    names.update(".".join(parts[:end]) for end in range(2, len(parts) + 1))
        return sorted(it for it in {"ray", *names} if not it.endswith(".__init__"))

    def _module_states(self, module: str) -> dict[str, State]:
        found = self.module(module)
        assert found
        states = {ITSELF: found.state}
        if module not in _ALSO and not module.startswith(PACKAGES):
            return states
        for name, binding in self.bound(module).items():
            origin = self.find(module, name)
            state = origin[1].state if origin else State.PRESENT
            if state in (State.PRESENT, State.OLD_API):
                state = State.IMPORTED if isinstance(binding, Import) else State.PRESENT
            states[name] = state
        return states

    def _insides(self, role: str, module: str, found: Definition, members: bool) -> Names:
        """The keywords of a function or a class, and if asked, those of each method."""
        if not found.is_class:
            return (
                {f"{role}()": {ITSELF: State.PRESENT, **found.keywords}} if found.keywords else {}
            )
        states: dict[str, State] = {ITSELF: State.PRESENT}
        keywords: Names = {}
        for owner in reversed(list(self._lineage(module, found))):
            for name, member in owner.members.items():
                states[name] = member.state
                if member.keywords is not None:
                    inherited = keywords.get(name, {}) if member.forwards else {}
                    keywords[name] = {ITSELF: State.PRESENT, **inherited, **member.keywords}
        names = {f"{role}()": keywords["__init__"]} if "__init__" in keywords else {}
        if members:
            names[role] = {it: state for it, state in states.items() if not it.startswith("__")}
            public = [it for it in keywords if it[0] != "_" and it[-1] != "="]
            names |= {f"{role}.{it}()": keywords[it] for it in public}
        return names

    def _roles(self, modules: list[str]) -> Iterator[tuple[str, str, Definition]]:
        for short, homes in RLLIB_ROLES.items():
            for home in homes:
                module, _, name = f"ray.rllib.{home}".rpartition(".")
                found = self.find(module, name)
                if found and found[1].state is not State.RAISES and found[1].members:
                    yield f"rllib.{short}", *found
                    break
        for module in sorted(modules, key=lambda it: it.count(".")):  # the public name first
            if re.search(r"\._|\.examples|\.utils", module):
                continue
            for name in self.bound(module):
                role = role_of(f"{module}.{name}")
                is_public = role and name[0] != "_" and not role.startswith("rllib.")
                found = self.find(module, name) if is_public else None
                is_entry = module.count(".") < 2 or (found and found[0] == module)
                if role and found and is_entry:
                    yield role, *found

    def _registries(self) -> Names:
        registry = self._text("ray/rllib/algorithms/registry.py", "ray/rllib/agents/registry.py")
        registry += self._text("ray/rllib/contrib/registry.py")
        library = "gymnasium" if "gymnasium" in self._text("ray/rllib/env/base_env.py") else "gym"
        config = self._text("ray/rllib/algorithms/algorithm_config.py")
        found = {
            ALGORITHMS: re.findall(r'"(?:contrib/)?(\w+)": _import', registry),
            ENV_IDS: re.findall(
                r"""id=["']([\w-]+)["']""", self._text(f"{library}/envs/__init__.py")
            ),
            KEY_ALIASES: re.findall(r'if key == "(\w+)":\s+key = "', config),
        }
        return {owner: dict.fromkeys(names, State.PRESENT) for owner, names in found.items()}

    def names(self) -> Names:
        """Each owner's names, with their states."""
        modules = self.module_names()
        names = {module: self._module_states(module) for module in modules}
        seen = set()
        for role, module, found in self._roles(modules):
            if role not in seen:
                seen.add(role)
                members = role.startswith(("rllib.", "config.")) or role in TUNE_CLASSES
                names |= self._insides(role, module, found, members)
        return names | self._registries()
