"""What a converted config needs beyond Ray's own classes.

This file is never imported. The definitions in use are copied into the generated Python file, or
run under a module name that cannot be imported, so that a checkpoint saves them by value and
restores where this package is absent. It may therefore use only Ray and what Ray requires.
"""

import dataclasses
import inspect
from typing import Any

import gymnasium
import numpy as np
import torch
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo.ppo_catalog import PPOCatalog
from ray.rllib.algorithms.sac.sac_catalog import SACCatalog
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.env_to_module import FlattenObservations, MeanStdFilter
from ray.rllib.core.models.configs import MLPEncoderConfig
from ray.rllib.core.models.torch.encoder import TorchMLPEncoder
from ray.rllib.env.multi_agent_env import MultiAgentEnv
from ray.rllib.env.wrappers.atari_wrappers import wrap_deepmind
from ray.tune.registry import ENV_CREATOR, _global_registry


def is_image(space: Any) -> bool:
    return isinstance(space, gymnasium.spaces.Box) and len(space.shape) == 3


class ImagesToFloats(ConnectorV2):
    """Cast images to 32-bit floats without scaling them, as the old networks did."""

    def __init__(self, *, multi_agent: bool = False, **kwargs: Any) -> None:
        self.multi_agent = multi_agent
        super().__init__(**kwargs)

    def recompute_output_observation_space(self, observations: Any, actions: Any) -> Any:
        def cast(space: Any) -> Any:
            return gymnasium.spaces.Box(-np.inf, np.inf, space.shape) if is_image(space) else space

        if self.multi_agent:
            return gymnasium.spaces.Dict({agent: cast(it) for agent, it in observations.items()})
        return cast(observations)

    def __call__(self, *, batch: Any, episodes: Any, **kwargs: Any) -> Any:
        for episode in self.single_agent_episode_iterator(episodes):
            space = self.input_observation_space
            if is_image(space[episode.agent_id] if self.multi_agent else space):
                image = np.asarray(episode.get_observations(-1), np.float32)
                episode.set_observations(at_indices=-1, new_data=image)
                episode.observation_space = self.observation_space
        return batch


def observation_connectors(
    env: Any = None,
    spaces: Any = None,
    device: Any = None,
    *,
    multi_agent: bool = False,
    flatten: bool | None = None,
    normalize: bool = False,
    clip: float = float("inf"),
) -> list[Any]:
    """What old RLlib did between env and network: flatten where needed, then filter."""
    space = (spaces or {}).get("__env_single__", [None])[0]
    if env is not None:
        space = getattr(env, "single_observation_space", env.observation_space)
    if space is None and env is not None:
        agents = getattr(env, "envs", [env])[0].unwrapped
        space = {agent: agents.get_observation_space(agent) for agent in agents.possible_agents}
    each = {} if space is None else dict(space) if multi_agent else {None: space}
    unready = [
        agent
        for agent, it in each.items()
        if not (isinstance(it, gymnasium.spaces.Box) and it.dtype == np.float32)
        or len(it.shape) not in (1, 3)
    ]
    nested = [agent for agent in unready if not is_image(each[agent])]
    connectors: list[Any] = []
    if not flatten and len(nested) < len(unready):
        connectors.append(ImagesToFloats(multi_agent=multi_agent))
    if flatten or (flatten is None and nested):
        some = nested if multi_agent and not flatten else None
        connectors.append(FlattenObservations(multi_agent=multi_agent, agent_ids=some))
    if normalize:
        connectors.append(MeanStdFilter(multi_agent=multi_agent, clip_by_value=clip))
    return connectors


class ClipRewards(ConnectorV2):
    """Train on rewards within `limit`, or on their signs. Reported returns stay unclipped."""

    def __init__(self, *spaces: Any, limit: float | None = None, **kwargs: Any) -> None:
        super().__init__(*spaces, **kwargs)
        self.limit = limit

    def clipped(self, rewards: Any) -> Any:
        return np.sign(rewards) if self.limit is None else np.clip(rewards, -self.limit, self.limit)

    def __call__(self, *, batch: Any, episodes: Any, **kwargs: Any) -> Any:
        for episode in self.single_agent_episode_iterator(episodes, agents_that_stepped_only=False):
            rewards = self.clipped(np.asarray(episode.get_rewards(), np.float32))
            self.add_n_batch_items(batch, "rewards", rewards, len(episode), episode)
        return batch


class ClipEachReward(ClipRewards):
    """Clip while sampling, before an n-step buffer adds rewards up."""

    def __call__(self, *, batch: Any, episodes: Any, **kwargs: Any) -> Any:
        for episode in self.single_agent_episode_iterator(episodes):
            if len(episode):
                episode.set_rewards(at_indices=-1, new_data=self.clipped(episode.get_rewards(-1)))
        return batch


def clipping_each_reward(
    *args: Any, limit: float | None, multi_agent: bool = False, **options: Any
) -> list[Any]:
    """The observation connectors, and one that clips rewards."""
    connectors = observation_connectors(*args, multi_agent=multi_agent, **options)
    return [*connectors, ClipEachReward(limit=limit)]


class EndEpisodes(gymnasium.Wrapper):
    """Truncate after `horizon` steps. With `never_terminate`, every end counts as a truncation."""

    def __init__(self, env: Any, horizon: int | None, never_terminate: bool) -> None:
        super().__init__(env)
        self.horizon, self.never_terminate, self.steps = horizon, never_terminate, 0
        self.inner_reset, self.inner_step = env.reset, env.step
        self.latest: dict[Any, Any] = {}  # the last observation of each agent that is not done

    def reset(self, **kwargs: Any) -> Any:
        observation, info = self.inner_reset(**kwargs)
        self.steps, self.latest = 0, dict(observation) if isinstance(observation, dict) else {}
        return observation, info

    def ends(self, terminated: bool, truncated: bool) -> tuple[bool, bool]:
        if terminated and not self.never_terminate:
            return terminated, truncated
        return False, bool(terminated or truncated or self.steps == self.horizon)

    def step(self, action: Any) -> Any:
        outcome: Any = self.inner_step(action)
        observation, reward, terminated, truncated, info = outcome
        self.steps += 1
        if not isinstance(terminated, dict):
            return observation, reward, *self.ends(terminated, truncated), info
        self.latest.update(observation)
        agents = {"__all__", *self.latest, *terminated, *truncated}
        ends = {a: self.ends(terminated.get(a, False), truncated.get(a, False)) for a in agents}
        # RLlib needs an observation of each agent that is cut off, even one that waits its turn.
        cut = [a for a in self.latest if not ends[a][0] and (ends[a][1] or ends["__all__"][1])]
        observation = {**observation, **{agent: self.latest[agent] for agent in cut}}
        self.latest = {a: seen for a, seen in self.latest.items() if not any(ends[a])}
        terminated, truncated = ({a: end[side] for a, end in ends.items()} for side in (0, 1))
        return observation, reward, terminated, truncated, info


def wrapped_env(source: Any, horizon: int | None = None, never_terminate: bool = False) -> type:
    """A class for `config.env`. It makes `source` (a name, class or function) and ends episodes."""

    ends = {"source": source, "horizon": horizon, "never_terminate": never_terminate}

    class WrappedEnv:
        # For `compat.with_env`, which keeps the limit when it puts another env in this one's place.
        episode_ends = ends

        def __new__(cls, env_config: Any) -> Any:
            if callable(source):
                env = source(env_config)
            elif _global_registry.contains(ENV_CREATOR, source):
                env = _global_registry.get(ENV_CREATOR, source)(env_config)
            else:
                env = gymnasium.make(source, **env_config)
            wrapper = EndEpisodes(env, horizon, never_terminate)
            if not isinstance(env, MultiAgentEnv):
                return wrapper
            env.reset, env.step = wrapper.reset, wrapper.step  # RLlib looks for the class itself
            return env

    return WrappedEnv


def atari_env(name: str, dim: int = 84, framestack: bool = True, by_config: bool = False) -> type:
    """A class for `config.env`: the game in the DeepMind wrappers. It needs ale-py and OpenCV.

    The wrappers skip frames if the game does not. Ray told that by its id, and later `by_config`.
    """

    class AtariEnv:
        def __new__(cls, env_config: Any) -> Any:
            game, options = name.replace("Deterministic", "NoFrameskip"), dict(env_config)
            if game != name:  # These ids are gone. They were the same game with a fixed skip.
                options.setdefault("frameskip", 3 if name.startswith("SpaceInvaders") else 4)
            env = gymnasium.make(f"ale_py:{game}", **options)
            wraps = env_config.get("frameskip") == 1 if by_config else "NoFrameskip" in name
            return wrap_deepmind(env, dim=dim, framestack=framestack, noframeskip=wraps)

    AtariEnv.__qualname__ = name  # Tune labels trials with it
    return AtariEnv


def to_shared_policy(*args: Any, **kwargs: Any) -> str:
    """Give every agent the same policy, as the old API did by default."""
    return "shared_policy"


def adapt_mapping(function: Any) -> Any:
    """A policy mapping function of any release, callable in each way that RLlib has today."""
    parameters = inspect.signature(function).parameters.values()
    positional = sum(
        it.kind in (it.POSITIONAL_ONLY, it.POSITIONAL_OR_KEYWORD)
        and (it.default is it.empty or it.name in ("agent_id", "episode", "worker"))
        for it in parameters
    )
    by_name = [it.name for it in parameters if it.kind == it.KEYWORD_ONLY]

    def policy_mapping_fn(agent_id: Any, episode: Any = None, worker: Any = None, **_: Any) -> Any:
        extra = {"episode": episode, "worker": worker}
        named = {name: extra[name] for name in by_name if name in extra}
        return function(*(agent_id, episode, worker)[: positional or 1], **named)

    return policy_mapping_fn


def with_copied_targets(callbacks: Any) -> type:
    """Callbacks for SAC on the old API, which Ray restores with random target networks."""

    class CopiedTargets(callbacks):
        def on_learn_on_batch(self, *, policy: Any, **keywords: Any) -> None:
            if not getattr(policy, "has_copied_targets", False):
                policy.update_target(tau=1.0)
                policy.has_copied_targets = True
            super().on_learn_on_batch(policy=policy, **keywords)

    return CopiedTargets


def episodes_sampled_from(buffer: Any, steps: list[Any]) -> list[Any]:
    """For each step that an episode buffer has just sampled, the agent's stored episode."""
    ids = [step.multi_agent_episode_id or step.id_ for step in steps]
    if ids[0] in buffer.episode_id_to_index:
        places = [buffer.episode_id_to_index[each] for each in ids]
    else:  # The prioritized buffer of a single agent gives its samples new ids.
        drawn = (buffer._tree_idx_to_sample_idx[node] for node in buffer._last_sampled_indices)
        places = [buffer._indices[each][0] for each in drawn]
    stored = [buffer.episodes[place - buffer._num_episodes_evicted] for place in places]
    return [
        episode.agent_episodes[step.agent_id] if step.multi_agent_episode_id else episode
        for step, episode in zip(steps, stored, strict=True)
    ]


def replay_to_the_end(*, algorithm: Any, **_: Any) -> None:
    """Shorten an n-step return at the end of an episode, as the old API did.

    Ray's episode buffers skip those last steps, or give them as if the episode went on. Earlier
    steps build on their wrong values, and the agent unlearns. So this draws single steps, and
    lengthens each.
    """
    buffer = algorithm.local_replay_buffer
    draw = buffer.sample

    def sample(*args: Any, n_step: Any = 1, gamma: float = 0.99, **options: Any) -> Any:
        if not isinstance(n_step, int) or n_step == 1:
            return draw(*args, n_step=n_step, gamma=gamma, **options)
        steps = draw(*args, n_step=1, gamma=gamma, **options)
        for step, episode in zip(steps, episodes_sampled_from(buffer, steps), strict=True):
            end = min(step.t_started + n_step, len(episode))
            rewards = episode.get_rewards(slice(step.t_started, end))
            total = sum(gamma**delay * reward for delay, reward in enumerate(rewards))
            step.set_rewards(at_indices=0, new_data=total)
            step.set_observations(at_indices=1, new_data=episode.get_observations(end))
            step.set_extra_model_outputs(key="n_step", at_indices=0, new_data=len(rewards))
            step.is_terminated = episode.is_terminated and end == len(episode)
            step.is_truncated = episode.is_truncated and end == len(episode)
        return steps

    buffer.sample = sample


class AdamEpsilonLearner(DQNConfig().get_default_learner_class()):  # type: ignore[misc]
    """DQN's learner, but it reads `adam_epsilon`."""

    def configure_optimizers_for_module(self, module_id: Any, config: Any = None) -> None:
        super().configure_optimizers_for_module(module_id, config)
        for _, optimizer in self.get_optimizers_for_module(module_id):
            for group in optimizer.param_groups:
                group["eps"] = config.adam_epsilon


class ObservationAndActionEncoder(TorchMLPEncoder):
    """One network over the observation and the action side by side."""

    def _forward(self, inputs: Any, **kwargs: Any) -> Any:
        if "actions" not in inputs:  # Before Ray 2.55 the module has joined the two.
            return super()._forward(inputs)
        return super()._forward({"obs": torch.cat([inputs["obs"], inputs["actions"]], dim=-1)})


class PlainCriticCatalog(SACCatalog):
    """SAC's critics as they used to be: plain networks, with `critic_hiddens` of their own."""

    def build_qf_encoder(self, framework: str) -> Any:
        if len(self.observation_space.shape) != 1:
            return super().build_qf_encoder(framework)
        *hiddens, last = self._model_config_dict["critic_hiddens"]
        activation = self._model_config_dict["critic_activation"]
        continuous = isinstance(self.action_space, gymnasium.spaces.Box)
        width = self.observation_space.shape[0] + (self.action_space.shape[0] if continuous else 0)
        self.qf_head_config: Any = dataclasses.replace(self.qf_head_config, input_dims=(last,))
        config = MLPEncoderConfig(
            input_dims=(width,),
            hidden_layer_dims=hiddens,
            hidden_layer_activation=activation,
            output_layer_dim=last,
            output_layer_activation=activation,
        )
        return (ObservationAndActionEncoder if continuous else TorchMLPEncoder)(config)


class RectifiedValueCatalog(PPOCatalog):
    """The image network of Ray 0.8 on torch, whose separate value head ended in a ReLU."""

    def build_vf_head(self, framework: str) -> Any:
        head = dataclasses.replace(self.vf_head_config, output_layer_activation="relu")
        return head.build(framework=framework)
