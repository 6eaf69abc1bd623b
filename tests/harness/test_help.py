"""`--help` shows each description whole, and defines the project's words that it uses."""

import inspect
import re
from importlib import import_module

import pytest

from compat.cli.glossary import WORDS
from compat.cli.main import COMMANDS


def test_no_description_is_cut_short(command):
    listed = "".join(command("--help")[1].split())
    for name, module in COMMANDS.items():
        summary = inspect.getdoc(import_module(f"compat.cli.{module}").run).split("\n\n")[0]
        assert name + "".join(summary.split()) in listed


@pytest.mark.parametrize("name", ["", *COMMANDS])
def test_it_defines_just_the_words_that_it_uses(command, name):
    status, shown, _ = command(*name.split(), "--help")
    used = {word for word in WORDS if re.search(rf"(?i)\b{word}s?\b", shown)}
    defined = re.findall(r"^  (\w+)  ", shown.partition("\nWords:\n")[2], re.MULTILINE)
    assert (status, set(defined)) == (0, used)
    assert name != "check" or {"cell", "route"} <= used
