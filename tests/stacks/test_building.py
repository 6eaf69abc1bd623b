import os
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from compat.errors import InputError, StackError
from compat.stacks import cache_root, clean, current_stack, eviction, installer, pythons
from compat.stacks.cache import Lease, guest_folder, packages_folder
from compat.stacks.venvs import install

THIS_PYTHON = "{}.{}".format(*sys.version_info)
MEGABYTE = 10**6


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    """An empty cache, and a folder of wheels as the only package source."""
    wheels = tmp_path / "wheels"
    wheels.mkdir()
    for version in ("1.0", "1.0+cpu", "2.0", "3.0"):
        with zipfile.ZipFile(wheels / f"toy-{version}-py3-none-any.whl", "w") as wheel:
            info = f"toy-{version}.dist-info"
            wheel.writestr("toy.py", text := f"print({version!r})\n".ljust(MEGABYTE))
            wheel.writestr(
                f"{info}/METADATA", f"Metadata-Version: 2.1\nName: toy\nVersion: {version}"
            )
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{info}/RECORD", f"toy.py,,{len(text)}\n")
    monkeypatch.setenv("RLLIB_COMPAT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_FIND_LINKS", str(wheels))
    monkeypatch.setenv("UV_OFFLINE", "1")


def build(requirement="toy==1.0", name="toy"):
    stack = replace(current_stack(), python=THIS_PYTHON)
    return install(stack, cache_root() / "stacks" / name, [requirement])


def test_a_plain_pin_takes_the_cpu_build_that_pip_was_told_of():
    assert subprocess.check_output([build().python, "-c", "import toy"], text=True) == "1.0+cpu\n"


def test_builders_at_once_share_one_whole_environment():
    def build_and_mark(number):
        (build().folder / f"mark{number}").touch()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(build_and_mark, range(4)))
    assert len(list(build().folder.glob("mark*"))) == 4  # so none of them built it again


def test_a_failed_build_names_the_package_and_is_not_taken_for_done():
    for _ in range(2):
        with pytest.raises(StackError, match="absent-package"):
            build("absent-package==1")
    assert build().python.exists()


def test_clean_frees_the_stacks():
    venv = build()
    assert clean(dry_run=True)["stacks/toy"] > 0
    assert venv.python.exists()
    clean()
    assert not venv.folder.exists()


def use(name, requirement, when):
    """Build a stack that was last used at that time, and return a lease on it."""
    lease = Lease(folder := build(requirement, name).folder)
    os.utime(folder.with_name(f".{name}.use"), (when, when))
    return lease


def stacks_left():
    return sorted(it.name for it in (cache_root() / "stacks").glob("[!.]*"))


def test_a_package_that_stacks_share_counts_once(monkeypatch):
    monkeypatch.setenv("RLLIB_COMPAT_CACHE_GB", "0.0015")
    for name in "abc":
        use(name, "toy==2.0", 1)
    assert len({it.stat().st_ino for it in cache_root().glob("stacks/*/lib/*/*/toy.py")}) == 1
    assert (eviction.make_room(), stacks_left()) == ([], ["a", "b", "c"])


def test_the_stack_used_longest_ago_goes_first_and_its_packages_with_it(monkeypatch):
    monkeypatch.setenv("RLLIB_COMPAT_CACHE_GB", "0.0025")
    for name, version, when in (("a", "1.0", 2), ("b", "2.0", 1), ("c", "3.0", 3)):
        use(name, f"toy=={version}", when)
    assert (eviction.make_room(), stacks_left()) == (["b"], ["a", "c"])
    assert len(list(packages_folder().glob("archive-*/*/toy.py"))) == 2
    again = build("toy==2.0", "b")
    assert subprocess.check_output([again.python, "-c", "import toy"], text=True) == "2.0\n"


def test_a_stack_in_use_outlives_eviction_and_cleaning_by_another_process(monkeypatch):
    monkeypatch.setenv("RLLIB_COMPAT_CACHE_GB", "0")
    held = use("a", "toy==1.0", 1)
    use("b", "toy==2.0", 2)
    guest = guest_folder()
    code = "from compat.stacks import clean, eviction; eviction.make_room(); clean()"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert stacks_left() == ["a"] and guest.exists()
    held.end()
    (cache_root() / "stacks" / "notes").mkdir()
    assert (eviction.make_room(), stacks_left()) == (["a"], ["notes"])


@pytest.mark.parametrize("text", ["20GB", "-1", "nan"])
def test_a_limit_that_is_no_size_is_named(text, monkeypatch):
    monkeypatch.setenv("RLLIB_COMPAT_CACHE_GB", text)
    with pytest.raises(InputError, match=r"RLLIB_COMPAT_CACHE_GB.*such as 20"):
        eviction.make_room()


def test_a_guest_sees_the_guest_package_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:1")
    monkeypatch.setenv("PYTHONPATH", os.getcwd())
    venv = build()
    variables = venv.environment(tmp_path / "home")
    code = "import importlib.util as u, rllib_compat_guest as g\n"
    code += "print(g.__file__, u.find_spec('compat'))"
    path, compat = subprocess.check_output(
        [venv.python, "-c", code], env=variables, cwd=tmp_path, text=True
    ).split()
    assert path.startswith(str(cache_root()))
    assert compat == "None"
    assert "RAY_ADDRESS" not in variables


def test_bytecode_that_the_user_does_not_want_is_kept_in_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.delenv("PYTHONPYCACHEPREFIX", raising=False)
    own = tmp_path / "own"
    own.mkdir()
    (own / "users_model.py").write_text("")
    venv = build()
    variables = venv.environment(tmp_path / "home", [own])
    subprocess.run([venv.python, "-c", "import users_model"], env=variables, check=True)
    assert os.listdir(own) == ["users_model.py"]
    assert list(cache_root().rglob("users_model.*.pyc"))
    clean()
    assert not list(cache_root().rglob("*.pyc"))


def test_pips_config_file_reaches_uv(tmp_path, monkeypatch):
    settings = tmp_path / "pip.conf"
    settings.write_text("[global]\nindex-url = file:///one\nextra-index-url =\n file:///two\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(settings))
    for name in ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL"):
        monkeypatch.delenv(name, raising=False)
    flags = installer.source_flags(extra_indexes=True)
    assert {"--default-index=file:///one", "--index=file:///two"} <= set(flags)


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def test_an_idle_pyenv_shim_is_passed_over_for_the_real_version(tmp_path, monkeypatch):
    script(tmp_path / "shims" / "python3.99", "exit 127")
    real = script(tmp_path / "pyenv/versions/3.99.1/bin/python", 'echo 3.99; echo "$0"')
    monkeypatch.setenv("PATH", str(tmp_path / "shims"))
    monkeypatch.setenv("PYENV_ROOT", str(tmp_path / "pyenv"))
    assert pythons.find_python("3.99") == real


def test_a_python_that_nothing_provides_comes_with_advice(tmp_path, monkeypatch):
    installer.uv_program()
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(StackError, match=r"pyenv install 3\.99"):
        pythons.find_python("3.99")
