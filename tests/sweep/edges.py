"""For each quirk that changes an action, a small agent that shows it.

`python -m tests.sweep.edges` has the releases on both sides of each edge record it, where its
fixture is missing.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import Version

from compat.releases.quirks import Quirk
from compat.stacks import all_stacks, find_stack
from tools.sweep.agents import agent_of
from tools.sweep.recording import folder_of, record

FOLDER = Path(__file__).parent / "edges"


def box(*shape, dtype="float32", **bounds):
    return {"type": "Box", "shape": list(shape), "dtype": dtype, **bounds}


def nest(kind, *parts):
    return {"type": kind, "of": list(parts), "keys": ["turn", "aim"]}


CHOICE, INTEGERS = {"type": "Discrete", "n": 3}, box(3, dtype="int32", low=-3, high=9)
IMAGE, CONVOLUTIONS = box(10, 10, 2, low=-1, high=1), [[3, [4, 4], 2], [5, [5, 5], 1]]
FILTER, NO_PREFERENCE = {"observation_filter": "MeanStdFilter"}, {"preprocessor_pref": None}
UNSQUASHED, ATOMS = {"normalize_actions": True}, {"num_atoms": 5, "hiddens": [5]}
PAST = {"use_lstm": True, "lstm_cell_size": 5, "lstm_use_prev_action_reward": True}


@dataclass
class Case:
    sees: dict = field(default_factory=lambda: box(3, low=-1, high=1))
    does: dict = field(default_factory=lambda: CHOICE)
    settings: dict = field(default_factory=dict)
    model: dict = field(default_factory=dict)
    algorithm: str = "PPO"
    framework: str = "torch"
    api: str = "old"


CASES = {
    Quirk.DISCRETE_AS_NUMBERS: Case({"type": "MultiDiscrete", "nvec": [3, 2]}),
    Quirk.PAST_ACTIONS_AS_NUMBERS: Case(model=PAST),
    Quirk.ONE_HOT_IGNORES_START: Case({"type": "Discrete", "n": 5, "start": -2}),
    Quirk.RAM_WRAPS_AROUND: Case(box(128, dtype="uint8", low=0, high=255)),
    Quirk.SMALL_FILTER_EPSILON: Case(box(2, low=-0.001, high=0.001), settings=FILTER),
    Quirk.FILTER_RETURNS_FLOATS: Case(INTEGERS, settings=FILTER),
    Quirk.GRAPHS_KEEP_INTEGERS: Case(INTEGERS, settings=FILTER, framework="tf"),
    Quirk.PREFERENCE_ENDS_PREPROCESSING: Case(box(128, low=-1, high=1), settings=NO_PREFERENCE),
    Quirk.PREFERENCE_BRIEFLY_ENDS_IT: Case(box(128, low=-1, high=1), settings=NO_PREFERENCE),
    Quirk.RECTIFIED_IMAGE_VALUE: Case(IMAGE, model={"conv_filters": CONVOLUTIONS}),
    Quirk.BARE_VECTOR_BRANCHES: Case(
        nest("Tuple", box(2), IMAGE), model={"conv_filters": CONVOLUTIONS}
    ),
    Quirk.SOFTMAX_OVER_BATCH: Case(settings={**ATOMS, "dueling": True}, algorithm="DQN"),
    Quirk.PLAIN_SOFTMAX_OVER_BATCH: Case(settings={**ATOMS, "dueling": False}, algorithm="DQN"),
    Quirk.DUELING_CENTRES_ATOMS: Case(
        settings={**ATOMS, "dueling": True}, algorithm="DQN", api="new"
    ),
    Quirk.UNSQUASHES_IN_WRAPPER: Case(
        does=box(2, low=-0.1, high=0.1), settings={**UNSQUASHED, "clip_actions": True}
    ),
    Quirk.UNSQUASHES_WITHOUT_BOUNDS: Case(does=box(2, low=0), settings=UNSQUASHED),
    Quirk.CHOOSES_INTEGERS: Case(does=box(2, dtype="int32", low=-1, high=2)),
    Quirk.MIXES_UP_DICT_ACTIONS: Case(does=nest("Dict", box(2, low=-1, high=1), CHOICE)),
    Quirk.UNSQUASHES_INTEGERS: Case(
        does=box(2, dtype="int32", low=-1, high=2), settings=UNSQUASHED
    ),
    Quirk.CUTS_MULTI_DISCRETE: Case(does={"type": "MultiDiscrete", "nvec": [3, 2]}, api="new"),
    Quirk.SAC_MODELS_REPLACE_DEFAULTS: Case(does=box(1, low=-1, high=1), algorithm="SAC"),
    Quirk.SAC_MODELS_FOLLOW_MODEL: Case(
        does=box(1, low=-1, high=1), model={"fcnet_activation": "elu"}, algorithm="SAC"
    ),
}


def sides(quirk):
    """The last listed release before each edge of a quirk, and the first from there on."""
    releases = [stack.ray for stack in all_stacks()]
    for edge in {quirk.value.since, quirk.value.until} - {"0", None}:
        first = next(n for n, ray in enumerate(releases) if Version(ray) >= Version(edge))
        yield from releases[first - 1 : first + 1]


def name_of(quirk):
    return quirk.name.lower().replace("_", "-")


def main():
    groups = defaultdict(list)
    for quirk, case in CASES.items():
        env = {"sees": case.sees, "does": case.does, "ordered": True}
        settings = {
            **case.settings,
            "env_config": env,
            "model": {"fcnet_hiddens": [5], **case.model},
        }
        for ray in set(sides(quirk)):
            stack = find_stack(ray, tf=case.framework == "tf")
            kind = case.framework, case.api, case.algorithm
            agent = agent_of(name_of(quirk), stack, *kind, settings, seed=1)
            if not folder_of(agent, FOLDER).exists():
                groups[ray, case.framework].append(agent)
    for agents in groups.values():
        for agent, error in record(agents, FOLDER):
            print(folder_of(agent, FOLDER).relative_to(FOLDER), error[-400:], flush=True)


if __name__ == "__main__":
    main()
