"""Moving the saved weights into a network that its author wrote anew."""

import numpy as np
import pytest
import torch
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import nn

import compat
from compat.errors import InputError, RefusedError
from compat.migration.twins.layouts import layers_of
from compat.model.tensors import saved
from compat.policy.replay import disagreements
from rllib_compat_guest import probe
from rllib_compat_guest.custom_twins import MaskedTwin
from rllib_compat_guest.environments import Shelves

TORCH, KERAS = "2.9.3/ppo-masked", "0.8.7/ppo-masked-tf"
MAP = {"pi_hidden": "actor.0", "vf_hidden": "critic.0"}


class CriticFirst(MaskedTwin):
    def setup(self):
        self.vf_hidden, self.vf_out = nn.Linear(4, 12), nn.Linear(12, 1)
        self.pi_hidden, self.pi_out = nn.Linear(4, 12), nn.Linear(12, 4)


class SameNames(MaskedTwin):
    def setup(self):
        self.critic = nn.Sequential(nn.Linear(4, 12), nn.Tanh(), nn.Linear(12, 1))
        self.actor = nn.Sequential(nn.Linear(4, 12), nn.Tanh(), nn.Linear(12, 4))
        (self.vf_hidden, _, self.vf_out), (self.pi_hidden, _, self.pi_out) = self.critic, self.actor


class WithExtraLayer(MaskedTwin):
    def setup(self):
        super().setup()
        self.extra = nn.Linear(5, 5)


class Failing(MaskedTwin):
    def setup(self):
        self.width = self.model_config["width"]


def answers_the_probe(checkpoints, name, policy):
    recorded = probe.load(checkpoints / f"ray-{name}" / "probe.npz")["default_policy"]
    return disagreements(policy, recorded) == []


def test_keras_weights_and_moments_move_into_a_module(checkpoints, tmp_path, local_ray):
    fixture = checkpoints / f"ray-{KERAS}"
    report = compat.migrate(fixture, tmp_path / "new", env=Shelves, module_class=MaskedTwin)
    assert (report.verified, report.api) == (True, "new")
    assert {it.how for it in report.tensors if it.target.endswith("weight")} == {"transposed"}
    assert any("optimizer moments of 8 parameters" in line for line in report.carried)
    assert any("paired by their order" in line for line in report.notes)


def test_a_twin_that_disagrees_is_shown_beside_the_saved_tensors(checkpoints, tmp_path, local_ray):
    fixture = checkpoints / f"ray-{TORCH}"
    with pytest.raises(RefusedError) as refusal:
        compat.migrate(fixture, tmp_path / "new", env=Shelves, module_class=CriticFirst)
    assert refusal.match(r"differ on \d+ of 32 observations, by up to \d")
    assert refusal.match(r"actor.0.weight \(12, 4\) +vf_hidden.weight \(12, 4\) +by order")
    assert not (tmp_path / "new").exists()


def test_the_probe_also_decides_for_a_twin_that_only_acts(checkpoints):
    with pytest.raises(RefusedError, match="does not answer the probe"):
        compat.load_policy(checkpoints / f"ray-{TORCH}", module_class=CriticFirst)


def test_without_a_probe_an_ambiguous_match_is_refused(unpacked):
    with pytest.raises(RefusedError, match=r"Several saved tensors fit pi_hidden.*--weight-map"):
        compat.load_policy(unpacked(TORCH), module_class=MaskedTwin)


def test_a_map_settles_it_and_the_result_is_not_verified(unpacked, tmp_path, local_ray):
    (tmp_path / "map.yaml").write_text("pi_hidden: actor.0\r\n", encoding="utf-16")
    options = {"env": Shelves, "module_class": CriticFirst, "weight_map": tmp_path / "map.yaml"}
    report = compat.migrate(unpacked(TORCH), tmp_path / "new", **options)
    assert "Not verified" in str(report)
    assert ("critic.0.bias", "vf_hidden.bias") in [(it.source, it.target) for it in report.tensors]


@pytest.mark.parametrize(
    ("key", "twin", "weight_map"),
    [
        ("module_class", SameNames, None),
        ("policies.default_policy.module_class", CriticFirst, MAP),
        ("module_class", WithExtraLayer, {"policies": {"default_policy": MAP}, "extra": "new"}),
    ],
)
def test_names_or_a_map_need_no_probe(checkpoints, unpacked, key, twin, weight_map):
    policy = compat.load_policy(unpacked(TORCH), replacements={key: twin}, weight_map=weight_map)
    assert answers_the_probe(checkpoints, TORCH, policy)


@pytest.mark.parametrize(
    ("twin", "weight_map", "kind", "message"),
    [
        (WithExtraLayer, MAP, RefusedError, "Nothing that was saved fits the twin's extra.weight"),
        (MaskedTwin, {**MAP, "vf_out": "new"}, RefusedError, "no place for critic.2.weight"),
        (MaskedTwin, {"pi": "actor.0"}, InputError, "the twin has pi_hidden, pi_out"),
        (MaskedTwin, {"pi_out": "head"}, InputError, "the checkpoint has actor.0.weight"),
        (MaskedTwin, {"pi_out": "actor.0"}, InputError, "takes saved ones of"),
        (MaskedTwin, ["pi_out"], InputError, "TWIN_LAYER: SAVED_LAYER"),
        (nn.Linear, None, InputError, "subclass of TorchRLModule or TorchModelV2"),
        (Failing, None, RefusedError, r"test_twins.py, line \d+ \(`self.width = .* KeyError"),
    ],
)
def test_what_does_not_fit_is_named(unpacked, twin, weight_map, kind, message):
    with pytest.raises(kind, match=message):
        compat.load_policy(unpacked(TORCH), module_class=twin, weight_map=weight_map)


def test_a_keras_model_with_no_twin_is_told_both_ways(unpacked, tmp_path):
    with pytest.raises(RefusedError, match=r"--set module_class=.*export --trust"):
        compat.migrate(unpacked(KERAS), tmp_path / "new", env=Shelves)


def test_an_unregistered_model_is_named_with_both_ways(unpacked, tmp_path):
    old = unpacked("1.8.0/ppo-masked")
    with pytest.raises(RefusedError, match=r"registered as 'masked': give --set .* or --import"):
        compat.migrate(old, tmp_path / "new", env=Shelves, imports=["json"])


def test_a_gru_computes_what_keras_defines():
    """Keras stacks the update, reset and new gates, and with `reset_after` has two biases."""
    random = np.random.default_rng(0)
    kernel, recurrent, bias = (random.normal(size=(rows, 6)) for rows in (3, 2, 2))
    seen, state = random.normal(size=3), random.normal(size=2)
    (z, r, n), (hz, hr, hn) = (
        np.split(it, 3) for it in (seen @ kernel + bias[0], state @ recurrent + bias[1])
    )
    update, reset = (1 / (1 + np.exp(-it)) for it in (z + hz, r + hr))
    expected = update * state + (1 - update) * np.tanh(n + reset * hn)

    cell, tensors = nn.GRUCell(3, 2).double(), saved({"k": kernel, "r": recurrent, "b": bias})
    (layer,) = layers_of(cell, from_tensorflow=True)
    pairs = zip(layer.places, tensors.values(), strict=True)
    made = {name: make(it).value for place, it in pairs for name, make in place.makers.items()}
    cell.load_state_dict({name: torch.tensor(it) for name, it in made.items()})
    found = cell(torch.tensor(seen), torch.tensor(state)).detach()
    np.testing.assert_allclose(found, expected)


class Table(TorchRLModule, ValueFunctionAPI):
    def setup(self):
        self.pi = nn.Embedding(self.observation_space.n, 4)
        self.vf = nn.Embedding(self.observation_space.n, 1)

    def _forward(self, batch, **keywords):
        return {"action_dist_inputs": self.pi(batch["obs"].long())}

    def compute_values(self, batch, embeddings=None):
        return self.vf(batch["obs"].long()).squeeze(-1)


def test_a_module_gets_observations_as_its_run_gave_them(tmp_path, local_ray):
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.core.rl_module.rl_module import RLModuleSpec

    config = PPOConfig().environment("FrozenLake-v1").env_runners(num_env_runners=0)
    algorithm = config.rl_module(rl_module_spec=RLModuleSpec(module_class=Table)).build_algo()
    algorithm.save_to_path(tmp_path / "old")
    expected = algorithm.get_module().pi.weight.argmax(dim=1).tolist()
    algorithm.stop()
    policy = compat.load_policy(tmp_path / "old", module_class=Table)
    assert [policy.act(state) for state in range(16)] == expected
