"""A user's training script, for any release: `python zoo.py FRAMEWORK API FOLDER`.

It saves one checkpoint with a policy for each kind of custom network. Their classes are in
`__main__`, so the checkpoint holds them by value. Those in `UNTRACEABLE` have a line that a trace
would freeze, marked with the policy's name.
"""

import shutil
import sys
from collections import OrderedDict
from pathlib import Path

import numpy as np

from rllib_compat_guest import save_restore
from rllib_compat_guest.recipe_config import api_switches
from rllib_compat_guest.releases import algorithm_class, installed_ray, since
from rllib_compat_guest.runtime import private_ray
from rllib_compat_guest.scripted import gym

UNTRACEABLE = ("branching", "seldom", "numpy")


def spaces_of(agent):
    spaces = gym().spaces
    vector, actions = spaces.Box(-2, 2, (4,), np.float32), spaces.Discrete(3)
    if agent == "masked":
        parts = OrderedDict(mask=spaces.Box(0, 1, (3,), np.float32), seen=vector)
        return spaces.Dict(parts), actions
    if agent == "image":
        return spaces.Box(0, 255, (6, 6, 2), np.uint8), spaces.Box(-1, 3, (2,), np.float32)
    if agent == "table":
        return spaces.Discrete(7), actions
    return vector, actions


def make_env(agents):
    from ray.rllib.env.multi_agent_env import MultiAgentEnv

    is_modern, pairs = since("2.3"), {agent: spaces_of(agent) for agent in agents}

    class Zoo(MultiAgentEnv):
        def __init__(self, config=None):
            self._agent_ids, self.agents, self.possible_agents = set(agents), agents, agents
            self.observation_spaces = {agent: pair[0] for agent, pair in pairs.items()}
            self.action_spaces = {agent: pair[1] for agent, pair in pairs.items()}
            self.observation_space = gym().spaces.Dict(self.observation_spaces)
            self.action_space = gym().spaces.Dict(self.action_spaces)
            self._obs_space_in_preferred_format = self._action_space_in_preferred_format = True
            super().__init__()

        def observe(self):
            seen = {agent: pair[0].sample() for agent, pair in pairs.items()}
            seen["masked"]["mask"] = np.random.permutation([0, 1, 1]).astype(np.float32)
            return seen

        def reset(self, *, seed=None, options=None):
            self.time = 0
            return (self.observe(), {}) if is_modern else self.observe()

        def step(self, actions):
            self.time += 1
            rewards = {agent: np.random.normal() for agent in agents}
            ends = [{"__all__": self.time >= 9}, {"__all__": False}][: 1 + is_modern]
            return (self.observe(), rewards, *ends, {})

    return Zoo


def attention():
    from torch import nn

    if since("1.13"):
        return nn.TransformerEncoderLayer(4, 2, 4, dropout=0, batch_first=True)
    return None


def torch_cores():
    """Functions of (network, observation) that give features. Both APIs build on them."""
    import torch

    def branching(net, seen):
        if seen.sum() > 0:  # branching
            return torch.tanh(net.layer(seen))
        return torch.relu(net.layer(seen))

    def seldom(net, seen):
        if seen.max().item() > 1e4:  # seldom
            seen = seen.clamp(max=1e4)
        return torch.tanh(net.layer(seen))

    def numpy(net, seen):
        return net.layer(torch.from_numpy(np.sin(seen.detach().numpy())))  # numpy

    def guarded(net, seen):
        assert seen.abs().max() < 1e9
        if torch.isnan(seen).any():
            seen = torch.zeros_like(seen)
        net.last_seen = seen.detach().numpy()
        return torch.tanh(net.layer(seen))

    def counting_rows(net, seen):
        rows = [torch.tanh(net.layer(seen[row])) for row in range(len(seen))]
        return torch.stack(rows)

    def attending(net, seen):
        tokens = net.layer(seen).reshape(-1, 2, 4)
        return net.attention(tokens).flatten(1)

    cores = [branching, seldom, numpy, guarded, counting_rows]
    return {it.__name__: it for it in cores + [attending] * since("1.13")}


def torch_models():
    import torch
    from ray.rllib.models.torch.recurrent_net import RecurrentNetwork
    from ray.rllib.models.torch.torch_action_dist import TorchCategorical
    from ray.rllib.models.torch.torch_modelv2 import TorchModelV2
    from torch import nn

    class Plain(TorchModelV2, nn.Module):
        width = 4

        def __init__(self, obs_space, action_space, num_outputs, model_config, name):
            TorchModelV2.__init__(self, obs_space, action_space, num_outputs, model_config, name)
            nn.Module.__init__(self)
            self.layer, self.pi = nn.Linear(self.width, 8), nn.Linear(8, int(num_outputs))
            self.vf, self.attention = nn.Linear(8, 1), attention()

        def core(self, seen):
            return torch.tanh(self.layer(seen))

        def forward(self, input_dict, state, seq_lens):
            self.features = self.core(input_dict["obs"].float())
            return self.pi(self.features), state

        def value_function(self):
            return self.vf(self.features).squeeze(1)

    class Masked(Plain):
        def forward(self, input_dict, state, seq_lens):
            self.features = self.core(input_dict["obs"]["seen"])
            mask = torch.clamp(torch.log(input_dict["obs"]["mask"]), min=-3.4e38)
            return self.pi(self.features) + mask, state

    class Image(Plain):
        width = 48

        def __init__(self, *arguments):
            Plain.__init__(self, *arguments)
            # The first releases sampled with it in training mode, which has no trace.
            norm = nn.BatchNorm2d(3) if since("1.2") else nn.Identity()
            self.convolution = nn.Sequential(nn.Conv2d(2, 3, 3), norm, nn.ReLU())

        def core(self, seen):
            return self.layer(self.convolution(seen.permute(0, 3, 1, 2) / 255).flatten(1))

    class Recurrent(RecurrentNetwork, nn.Module):
        def __init__(self, obs_space, action_space, num_outputs, model_config, name):
            nn.Module.__init__(self)
            TorchModelV2.__init__(self, obs_space, action_space, num_outputs, model_config, name)
            self.cell = nn.GRU(4, 5, batch_first=True)
            self.pi, self.vf = nn.Linear(5, 3), nn.Linear(5, 1)

        def get_initial_state(self):
            start = torch.linspace(-1, 1, 5)  # Ray 1.13 takes only an array, and 2.9 only a tensor.
            return [start.numpy() if since("1.1") and not since("2.0") else start]

        def forward_rnn(self, inputs, state, seq_lens):
            self.features, hidden = self.cell(inputs, state[0].unsqueeze(0))
            return self.pi(self.features), [hidden.squeeze(0)]

        def value_function(self):
            return self.vf(self.features).reshape(-1)

    class Features(Plain):
        """For Ray's LSTM to wrap."""

        def __init__(self, obs_space, action_space, num_outputs, model_config, name):
            Plain.__init__(self, obs_space, action_space, 8, model_config, name)

    class Stacked(Plain):
        width = 12 + 2 + 1

        def __init__(self, obs_space, action_space, *others):
            from ray.rllib.policy.view_requirement import ViewRequirement as View

            Plain.__init__(self, obs_space, action_space, *others)
            self.view_requirements["frames"] = View("obs", shift="-2:0", space=obs_space)
            self.view_requirements["earned"] = View("rewards", shift="-2:-1")
            self.view_requirements["prev_actions"] = View("actions", shift=-1, space=action_space)

        def forward(self, input_dict, state, seq_lens):
            parts = [input_dict[it].float() for it in ("frames", "earned", "prev_actions")]
            self.features = self.core(torch.cat([it.reshape(it.shape[0], -1) for it in parts], 1))
            return self.pi(self.features), state

    class Contrary(TorchCategorical):
        def deterministic_sample(self):
            self.last_sample = self.inputs.argmin(dim=1)
            return self.last_sample

    class Wide(Plain):
        width = 6

    models = {name: type(name, (Plain,), {"core": it}) for name, it in torch_cores().items()}
    models.update(masked=Masked, image=Image, recurrent=Recurrent, wrapped=Features)
    models.update(contrary=Plain, preprocessed=Wide, stacked=Stacked)
    return models, Contrary


def keras_models():
    import tensorflow as tf
    from ray.rllib.models.tf.recurrent_net import RecurrentNetwork
    from ray.rllib.models.tf.tf_action_dist import Categorical
    from ray.rllib.models.tf.tf_modelv2 import TFModelV2

    def own(model, inputs, outputs):
        model.net = tf.keras.Model(inputs, outputs)
        if not since("1.2"):
            model.register_variables(model.net.variables)

    class Plain(TFModelV2):
        shape = (4,)

        def __init__(self, obs_space, action_space, num_outputs, model_config, name):
            TFModelV2.__init__(self, obs_space, action_space, num_outputs, model_config, name)
            layers = tf.keras.layers
            seen = hidden = layers.Input(self.shape)
            if len(self.shape) == 3:
                hidden = layers.Flatten()(layers.Conv2D(3, 3, activation="relu")(seen / 255))
            hidden = layers.Dense(8, activation="tanh")(hidden)
            own(self, seen, [layers.Dense(num_outputs)(hidden), layers.Dense(1)(hidden)])

        def forward(self, input_dict, state, seq_lens):
            logits, self.value = self.net(tf.cast(input_dict["obs"], tf.float32))
            return logits, state

        def value_function(self):
            return tf.reshape(self.value, [-1])

    class Masked(Plain):
        def forward(self, input_dict, state, seq_lens):
            logits, self.value = self.net(input_dict["obs"]["seen"])
            return logits + tf.maximum(tf.math.log(input_dict["obs"]["mask"]), -3.4e38), state

    class Numpy(Plain):
        def forward(self, input_dict, state, seq_lens):
            seen = tf.numpy_function(np.sin, [input_dict["obs"]], tf.float32)  # numpy
            logits, self.value = self.net(tf.reshape(seen, [-1, 4]))
            return logits, state

    class Recurrent(RecurrentNetwork):
        def __init__(self, obs_space, action_space, num_outputs, model_config, name):
            TFModelV2.__init__(self, obs_space, action_space, num_outputs, model_config, name)
            layers = tf.keras.layers
            seen, lengths = layers.Input((None, 4)), layers.Input((), dtype=tf.int32)
            state = [layers.Input((5,)), layers.Input((5,))]
            cell = layers.LSTM(5, return_sequences=True, return_state=True)
            hidden, *after = cell(seen, mask=tf.sequence_mask(lengths), initial_state=state)
            heads = [layers.Dense(3)(hidden), layers.Dense(1)(hidden)]
            own(self, [seen, lengths, *state], heads + after)

        def get_initial_state(self):
            return [np.zeros(5, np.float32), np.ones(5, np.float32)]

        def forward_rnn(self, inputs, state, seq_lens):
            logits, self.value, *after = self.net([inputs, seq_lens, *state])
            return logits, after

        def value_function(self):
            return tf.reshape(self.value, [-1])

    class Contrary(Categorical):
        def deterministic_sample(self):
            return tf.math.argmin(self.inputs, axis=1)

    image, wide = (type("Sized", (Plain,), {"shape": it}) for it in ((6, 6, 2), (6,)))
    models = {"masked": Masked, "image": image, "recurrent": Recurrent, "numpy": Numpy}
    return {**models, "contrary": Plain, "preprocessed": wide}, Contrary


def widened(observation):
    near = np.clip(np.array(observation, dtype=np.float32)[::-1] / 2, -0.5, 0.5)
    return np.concatenate([near, [observation.mean(), np.log1p(abs(observation[1]))]])


def register():
    """What the script's `--import` does: models by name, a distribution and a preprocessor."""
    from ray.rllib.models import ModelCatalog
    from ray.rllib.models.preprocessors import Preprocessor

    class Widening(Preprocessor):
        def _init_shape(self, obs_space, options):
            return (6,)

        def transform(self, observation):
            return widened(observation)

    models, distribution = torch_models() if _has_torch_alone() else keras_models()
    ModelCatalog.register_custom_model("masking", models["masked"])
    ModelCatalog.register_custom_action_dist("contrary", distribution)
    if not since("2.2"):
        ModelCatalog.register_custom_preprocessor("widening", Widening)
    return models


def _has_torch_alone():
    from importlib.util import find_spec

    return find_spec("tensorflow") is None


def old_api_config(framework):
    models = {name: {"custom_model": it} for name, it in register().items()}
    models["masked"] = {"custom_model": "masking"}
    models["contrary"]["custom_action_dist"] = "contrary"
    models["preprocessed"]["custom_preprocessor"] = "widening"
    if "wrapped" in models:
        past = ("action", "reward") if since("1.1") else ("action_reward",)
        models["wrapped"].update({f"lstm_use_prev_{it}": True for it in past}, use_lstm=True)
        models["wrapped"]["lstm_cell_size"] = 5
    for name, has_it in (("preprocessed", not since("2.2")), ("stacked", since("1.2"))):
        if not has_it:
            models.pop(name, None)
    if framework == "tf2" and not since("1.3"):  # That Ray cannot build it.
        del models["recurrent"]
    policies = {name: (None, *spaces_of(name), {"model": it}) for name, it in models.items()}
    return policies, {}


def new_api_config():
    import torch
    from ray.rllib.core.rl_module.apis import ValueFunctionAPI
    from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
    from ray.rllib.core.rl_module.rl_module import RLModuleSpec
    from ray.rllib.core.rl_module.torch import TorchRLModule
    from torch import nn

    class Plain(TorchRLModule, ValueFunctionAPI):
        def setup(self):
            self.layer, self.pi, self.vf = nn.Linear(4, 8), nn.Linear(8, 3), nn.Linear(8, 1)
            self.attention = attention()

        def core(self, seen):
            return torch.tanh(self.layer(seen))

        def _forward(self, batch, **keywords):
            return {"action_dist_inputs": self.pi(self.core(batch["obs"]))}

        def compute_values(self, batch, embeddings=None):
            return self.vf(self.core(batch["obs"])).squeeze(-1)

    class Masked(Plain):
        def core(self, seen):
            return Plain.core(self, seen["seen"])

        def _forward(self, batch, **keywords):
            logits = self.pi(self.core(batch["obs"]))
            return {"action_dist_inputs": logits.masked_fill(batch["obs"]["mask"] < 0.5, -1e9)}

    class Table(Plain):
        def setup(self):
            Plain.setup(self)
            self.layer = nn.Embedding(7, 8)

    class Contrary(Plain):
        def _forward(self, batch, **keywords):
            return {"actions": self.pi(self.core(batch["obs"])).argmin(dim=1)}

    class Central(Plain):
        def compute_values(self, batch, embeddings=None):
            return self.vf(self.core(batch["what_the_others_saw"])).squeeze(-1)

    class Recurrent(Plain):
        def setup(self):
            Plain.setup(self)
            self.layer = nn.LSTM(4, 8, batch_first=True)

        def get_initial_state(self):
            return {"h": np.zeros(8, np.float32), "c": np.ones(8, np.float32)}

        def step(self, batch):
            return self.layer(batch["obs"], tuple(batch["state_in"][it][None] for it in "hc"))

        def _forward(self, batch, **keywords):
            features, (h, c) = self.step(batch)
            return {"action_dist_inputs": self.pi(features), "state_out": {"h": h[0], "c": c[0]}}

        def compute_values(self, batch, embeddings=None):
            return self.vf(self.step(batch)[0]).squeeze(-1)

    modules = {name: type(name, (Plain,), {"core": it}) for name, it in torch_cores().items()}
    modules.update(masked=Masked, table=Table, contrary=Contrary, recurrent=Recurrent)
    modules.update(central=Central)
    specs = {
        name: RLModuleSpec(it, *spaces_of(name), model_config={"max_seq_len": 4})
        for name, it in modules.items()
    }
    policies = {name: (None, *spaces_of(name), {}) for name in modules}
    return policies, {"_rl_module_spec": MultiRLModuleSpec(rl_module_specs=specs)}


def main(framework, api, folder):
    policies, more = new_api_config() if api == "new" else old_api_config(framework)
    agents = {"policies": policies, "policy_mapping_fn": lambda agent, *rest, **more: agent}
    config = {"env": make_env(list(policies)), "framework": framework, **more}
    config.update(agents if since("2.5") else {"multiagent": agents})
    config.update(api_switches(installed_ray(), api))
    config["num_env_runners" if since("2.21") else "num_workers"] = 0
    if since("1.12"):
        config["disable_env_checking"] = True
    with private_ray():
        algorithm = algorithm_class("PPO")(config=config)
        (folder / "saved").mkdir(parents=True)
        result = algorithm.save(str(folder / "saved"))
        saved = Path(result) if isinstance(result, str) else folder / "saved"
        save_restore.as_people_keep_it(algorithm, saved, folder / "checkpoint")
        shutil.rmtree(folder / "saved", ignore_errors=True)


if __name__ == "__main__":
    save_restore.prepare_framework(sys.argv[1])
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
elif __name__ == "zoo":
    register()
