"""Whose connectors a config's function makes, where no pipeline was saved."""

import cloudpickle
import pytest

from compat.reading.connectors import steps_made_by
from tests.reading.building import loads

RAYS = "from ray.rllib.connectors.env_to_module import FlattenObservations, MeanStdFilter\n"


@pytest.mark.parametrize(
    ("source", "steps"),
    [
        (RAYS + "f = lambda env: [FlattenObservations(), MeanStdFilter()]", 2 * ["ray"]),
        (RAYS + "class AddNoise: ...\nf = lambda env: AddNoise()", ["mine.AddNoise"]),
        ("class MeanStdFilter: ...\nf = lambda env: MeanStdFilter()", ["mine.MeanStdFilter"]),
        (
            RAYS + "def noise(): ...\nf = lambda env: [MeanStdFilter(), noise()]",
            ["ray", "mine.noise"],
        ),
        ("class A: ...\nf = (lambda kind: lambda env: kind())(A)", ["mine.A"]),
        ("class A: ...\nmade = A()\nf = lambda env: made", ["mine.A"]),
        (
            "def f(env):\n from x import MeanStdFilter\n return MeanStdFilter()",
            ["mine.f.MeanStdFilter"],
        ),
        (f"def f(env):\n {RAYS} return MeanStdFilter()", 2 * ["ray"]),
        ("f = lambda env: env.steps", ["mine.<lambda>"]),
    ],
)
def test_a_step_goes_by_the_module_behind_its_name(source, steps):
    scope = {"__name__": "mine"}
    exec(source, scope)
    found = steps_made_by(loads(cloudpickle.dumps(scope["f"])))
    rays = ("FlattenObservations", "MeanStdFilter")
    assert ["ray" if step in rays else step for step in found] == steps
