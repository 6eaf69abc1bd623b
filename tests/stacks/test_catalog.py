import datetime
import re

import pytest
from packaging.version import Version

from compat.errors import InputError
from compat.stacks import all_stacks, current_stack, find_stack
from compat.stacks.catalog import LOCKS, listed_stack
from compat.stacks.releases import IndexedRelease, derive

ENVIRONMENTS = [(stack, extra) for stack in all_stacks() for extra in (None, *stack.extras)]


def pins(stack, extra=None):
    lines = (LOCKS / f"{stack.label(extra)}.txt").read_text().splitlines()
    return dict(line.split("==") for line in lines if not line.startswith("#"))


@pytest.mark.parametrize(("stack", "extra"), ENVIRONMENTS, ids=lambda it: getattr(it, "ray", it))
def test_a_lock_holds_exact_portable_pins_that_match_its_entry(stack, extra):
    locked = pins(stack, extra)
    assert all(re.fullmatch(r"[\w.]+", version) for version in locked.values())
    assert not [name for name in locked if name.startswith("nvidia")]
    assert locked["ray"] == stack.ray
    assert extra or locked["torch"] == stack.torch
    for pin in (*stack.pins, *stack.extras.get(extra, ())):
        name, _, version = pin.partition("==")
        assert not version or Version(locked[name]) == Version(version)


def test_no_lock_is_left_over():
    assert {path.stem for path in LOCKS.iterdir()} == {s.label(e) for s, e in ENVIRONMENTS}


def test_every_minor_release_is_listed():
    """Ray's numbers jump from 2.12 to 2.20, and from 2.24 to 2.30."""
    newest = Version(current_stack().ray).minor
    minors = [(0, 8), *((1, n) for n in range(14))]
    minors += [(2, n) for n in (*range(13), *range(20, 25), *range(30, newest + 1))]
    assert sorted({Version(stack.ray).release[:2] for stack in all_stacks()}) == minors


def test_the_stacks_span_pythons_numpys_and_torches():
    stacks = all_stacks()
    assert {stack.python for stack in stacks} >= {"3.8", "3.9", "3.10", "3.11", "3.12"}
    assert {pins(stack)["numpy"][0] for stack in stacks} == {"1", "2"}
    assert len({stack.torch for stack in stacks}) >= 3
    assert sum("tf" in stack.extras for stack in stacks) >= 4
    assert "tf" in current_stack().extras


@pytest.mark.parametrize(
    ("text", "ray"),
    [("2.4", "2.4.0"), ("2.4.0", "2.4.0"), ("ray-2.9.3", "2.9.3"), ("2.2", "2.2.0")],
)
def test_a_version_finds_its_stack(text, ray):
    assert find_stack(text).ray == ray


@pytest.mark.parametrize("text", ["2.9.0", "2.15", "2"])
def test_another_release_is_not_taken_for_a_listed_one(text):
    assert listed_stack(text) is None


def test_a_word_that_is_no_version_is_named():
    with pytest.raises(InputError, match="newest"):
        find_stack("newest")


@pytest.mark.parametrize(
    ("version", "day", "pythons", "wanted", "python", "torch", "gym"),
    [
        ("1.2.0", "2021-02-13", ("3.7", "3.8"), None, "3.8", "1.8.1", "gym<0.18"),
        ("1.11.0", "2022-03-09", ("3.8", "3.9"), "3.9", "3.9", "1.12.1", "gym==0.21.0"),
        ("2.3.0", "2023-02-24", ("3.9", "3.11"), "3.11", "3.11", "2.13.0", None),
        ("2.47.1", "2025-06-17", ("3.11", "3.13"), "3.13", "3.13", "2.13.0", None),
    ],
)
def test_an_unlisted_release_borrows_from_its_neighbours(
    version, day, pythons, wanted, python, torch, gym
):
    stack = derive(IndexedRelease(version, datetime.date.fromisoformat(day), pythons), wanted)
    assert (stack.ray, stack.python, stack.torch, stack.listed) == (version, python, torch, False)
    assert [pin for pin in stack.pins if pin.startswith("gym")] == ([gym] if gym else [])


def test_a_python_that_the_release_lacks_is_refused():
    with pytest.raises(InputError, match=r"no build for Python 3\.12"):
        derive(IndexedRelease("1.2.0", datetime.date(2021, 2, 13), ("3.8",)), "3.12")
