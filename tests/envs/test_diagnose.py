import json
import os
import threading

import gymnasium
import numpy as np
import pytest

import compat
from compat.cli.main import main
from compat.envs.examples.single import Countdown
from compat.envs.examples.trading import Compatibility, Trading


class Altered(Countdown):
    def __init__(self, change):
        super().__init__()
        self.change = change

    def step(self, action):
        return self.change(*super().step(action))


def explode(*_):
    raise RuntimeError(f"bad state {np.arange(900)}")


def noisy():
    print("loading the market")
    return Countdown()


FAULTS = {
    "outside-space": lambda seen, *rest: (seen + 200, *rest),
    "dtype": lambda seen, *rest: (seen.astype(float), *rest),
    "nan": lambda seen, *rest: (seen * np.nan, *rest),
    "nan-reward": lambda seen, _, *rest: (seen, np.nan, *rest),
    "shape": lambda seen, *rest: (seen[:2], *rest),
    "seed": lambda seen, _, *rest: (seen, float(int.from_bytes(os.urandom(3))), *rest),
    "both-flags": lambda seen, reward, done, _, info: (seen, reward, done, done, info),
    "types": lambda *values: (*values[:4], None),
    "step": lambda *values: values[:3],
    "raises": explode,
}


@pytest.mark.parametrize("code", FAULTS)
def test_each_fault_is_one_short_finding_on_the_layer_that_has_it(code):
    diagnosis = compat.diagnose(gymnasium.Wrapper(Altered(FAULTS[code])))
    assert [(finding.code, finding.layer) for finding in diagnosis] == [(code, "Altered")]
    assert len(str(diagnosis)) < 600


def test_a_fault_in_a_wrapper_is_not_blamed_on_the_env():
    shifted = gymnasium.wrappers.TransformObservation(Countdown(), lambda seen: seen + 200, None)
    (finding,) = compat.diagnose(gymnasium.Wrapper(shifted))
    assert (finding.code, finding.layer) == ("outside-space", "TransformObservation")


def test_wrapped_twice_shows_the_nesting_and_the_layer():
    diagnosis = compat.diagnose(gymnasium.Wrapper(Compatibility(Trading())))
    assert diagnosis.convention == "wrapped twice"
    assert (diagnosis[0].layer, diagnosis[0].fix) == ("Compatibility", "Remove Compatibility.")
    assert "((float32[3], {}), {})" in diagnosis[0].problem
    assert (diagnosis[1].code, diagnosis[1].layer) == ("both-flags", "Trading")


def test_an_env_that_cannot_be_copied_is_run_itself():
    env = Countdown()
    env.lock = threading.Lock()
    assert compat.diagnose(env) == []
    assert compat.adapt(env) is env


@pytest.mark.parametrize(("factory", "code"), [(explode, "raises"), (lambda: 3, "factory")])
def test_a_broken_factory_is_a_finding(factory, code):
    assert [finding.code for finding in compat.diagnose(factory)] == [code]


def check_env(capfd, *arguments):
    with pytest.raises(SystemExit) as stopped:
        main(["check-env", *arguments])
    return stopped.value.code, *capfd.readouterr()


def test_the_command_prints_only_json_for_a_sound_env_that_prints(capfd):
    status, out, err = check_env(capfd, f"{__name__}:noisy", "--json")
    assert (status, json.loads(out)["findings"]) == (0, [])
    assert "loading the market" in err


def test_the_command_prints_what_the_manual_shows(capfd, request):
    status, out, _ = check_env(capfd, "compat.envs.examples.trading:wrapped_twice")
    assert status == 1
    assert out in (request.config.rootpath / "docs" / "environments.md").read_text()


@pytest.mark.parametrize(
    "arguments",
    [["nothing"], ["no_such_module:make"], ["os:sep"], ["os:getcwd", "--env-config", "[1]"]],
)
def test_wrong_usage_exits_with_2(capfd, arguments):
    status, _, err = check_env(capfd, *arguments)
    assert (status, err[:6]) == (2, "error:")
