"""The pages that list things must list what the code has."""

import dataclasses
import inspect
import re
import tomllib
from pathlib import Path

import pytest
from gymnasium.spaces import Discrete

import compat
from compat.agents.export_report import ExportReport
from compat.cli.glossary import WORDS
from compat.migration import Report
from compat.model.hints import Hints
from compat.model.spaces_file import _KEYS, GivenSpaces
from compat.policy import Policy
from compat.pytest_plugin import checkpoint_tests
from compat.spaces import shown

ROOT = Path(__file__).resolve().parents[2]
PUBLIC = {f"compat.{name}": getattr(compat, name) for name in compat.__all__}
PUBLIC["compat.pytest_plugin.checkpoint_tests"] = checkpoint_tests


def page(name):
    return (ROOT / "docs" / name).read_text()


def section(name, title):
    (text,) = re.findall(rf"^## {re.escape(title)}\n(.*?)(?=^## |\Z)", page(name), re.S | re.M)
    return text


def code_words(text):
    """The words that stand in backticks."""
    return set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", text))))


def field_names(kind):
    return {field.name for field in dataclasses.fields(kind)}


@pytest.mark.parametrize("name", PUBLIC)
def test_each_public_name_is_described_with_its_arguments(name):
    text = section("python.md", f"`{name}`")
    if inspect.isclass(PUBLIC[name]):
        assert {it for it in vars(PUBLIC[name]) if it[0] != "_"} <= code_words(text)
        return
    if "#shared-keywords" in text:
        text += section("python.md", "Shared keywords")
    parameters = inspect.signature(PUBLIC[name]).parameters.values()
    assert {it.name for it in parameters if it.kind != it.VAR_KEYWORD} <= code_words(text)


def test_each_option_has_its_keyword():
    text = section("python.md", "Shared keywords") + section("python.md", "`compat.migrate`")
    assert field_names(Hints) <= code_words(text)


def test_each_member_of_a_policy_is_described():
    policy = compat.load_policy(ROOT / "checkpoints/ray-2.4.0/ppo-cartpole")
    text = section("python.md", "Policy")
    assert {it for it in vars(policy) if it[0] != "_"} <= code_words(text)
    for name, method in inspect.getmembers(Policy, inspect.isfunction):
        if name[0] != "_":
            (arguments,) = re.findall(rf"^\| `{name}\((.*?)\)`", text, re.M)
            listed = re.findall(r"(?:^|, )(\w+)", arguments)
            assert ["self", *listed] == list(inspect.signature(method).parameters)


def test_each_field_of_a_report_is_described():
    assert field_names(ExportReport) <= code_words(section("python.md", "`compat.export`"))
    assert field_names(Report) - {"format"} <= code_words(section("formats.md", "Migration report"))


def test_each_pytest_option_is_described():
    options = set(re.findall(r"--rllib-[\w-]+", (ROOT / "pytest_rllib_compat.py").read_text()))
    assert options == set(re.findall(r"--rllib-[\w-]+", page("ci.md")))


def test_the_glossary_says_what_the_help_says():
    table = page("glossary.md").split("\n\n")[3]
    assert dict(re.findall(r"^\| (\w+) \| (.*?) \| \[", table, re.M)) == WORDS


def test_the_layers_are_those_of_the_import_rules():
    rules = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    (layers,) = [it["layers"] for it in rules["contracts"] if it["type"] == "layers"]
    rows = re.findall(r"^\| (`.*?) \|", section("development.md", "Layout"), re.M)
    assert [code_words(row) for row in rows] == [set(it.split(" | ")) for it in layers]


def test_the_paths_that_contributors_are_given_exist():
    text = page("development.md") + page("formats.md")
    paths = re.findall(r"`((?:compat|tests|tools)/[^`]*)`", text)
    assert paths
    assert [it for it in paths if not any(ROOT.glob(it.rstrip("/")))] == []


def test_the_spaces_page_has_each_type_with_its_keys():
    listed, kind = {}, None
    table = section("spaces.md", "Types").split("\n\n")[1]
    for first, keys in re.findall(r"^\|(.*?)\| (`.*?) \|", table, re.M):
        kind = first.strip(" `").lower() or kind
        listed.setdefault(kind, set()).update(code_words(keys))
    assert listed == {name: set(keys) for name, keys in _KEYS.items()}


def test_each_example_of_a_space_gives_what_the_page_says(tmp_path):
    examples = re.findall(r"^\| `(\{.*\})` \| `(.*)` \|", page("spaces.md"), re.M)
    assert {space.partition("(")[0].lower() for _, space in examples} == set(_KEYS)
    for text, space in examples:
        (file := tmp_path / "spaces.yaml").write_text(
            f"observation_space: {text}\naction_space: {text}\n"
        )
        assert shown(GivenSpaces.read(file).pair(None)[0]) == space


def test_the_whole_spaces_files_load(tmp_path):
    for language, text in re.findall(r"^```(json|yaml)\n(.*?)^```", page("spaces.md"), re.S | re.M):
        (tmp_path / f"spaces.{language}").write_text(text)
    cartpole = ROOT / "checkpoints/ray-2.4.0/ppo-cartpole"
    assert compat.load_policy(cartpole, spaces=tmp_path / "spaces.json").action_space == Discrete(2)
    several = GivenSpaces.read(tmp_path / "spaces.yaml")
    assert several.pair("any other")[1] == Discrete(2)
    assert list(several.pair("rival")[0]) == ["prices", "turn"]
