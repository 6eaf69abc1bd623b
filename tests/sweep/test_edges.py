"""Each quirk's edges, as the releases on both sides of them recorded it."""

import pytest
from packaging.version import Version

import compat
from compat.errors import RefusedError
from compat.fixtures import find_fixtures
from compat.policy.replay import disagreements
from compat.releases.quirks import Quirk
from rllib_compat_guest import probe
from tests.sweep.edges import CASES, FOLDER, name_of, sides
from tools.sweep.verdicts import FAULTS, acting_verdict

#: The others, which no probe in two listed releases can show, and where each edge comes from.
UNPROBED = {
    "the source of the releases on both sides": (
        "WIDE_LOG_STD ENV_CONFIG_REACHES_MAKE MODEL_SHARES_LAYERS VF_CLIP_CAPS_LOSS "
        "TIME_LIMITS_BOOTSTRAP NUM_SGD_ITER_IGNORED ATARI_SKIPS_BY_CONFIG SAC_FUSES_ENCODERS "
        "MODULES_READ_MODEL_CONFIG OLD_API_READS_LEARNER_BATCH"
    ),
    "their defaults or their fixtures' tensors": "SAC_HAS_THREE_RATES SAC_SHARES_ONE_MODEL",
    "releases before the first listed one": "HARD_LSTM_GATES BETA_NEVER_ANNEALED",
    "what a user may have installed": "MAYBE_TENSORFLOW_1",
    "tests/recording/test_real_actions.py": "RUNNER_NEVER_SCALES",
}
#: These are said and not imitated, so the actions are the same with them and without.
ONLY_SAID = (Quirk.SOFTMAX_OVER_BATCH, Quirk.PLAIN_SOFTMAX_OVER_BATCH, Quirk.CUTS_MULTI_DISCRETE)
#: What a release did where it had these, or lacked this one, cannot be brought back.
REFUSED_WITH = (Quirk.MIXES_UP_DICT_ACTIONS,)
REFUSED_WITHOUT = (Quirk.BARE_VECTOR_BRANCHES,)


def outcome(folder):
    (recorded,) = probe.load(folder / "probe.npz").values()
    try:
        policy = compat.load_policy(folder, imports=["rllib_compat_guest.drawn_env"])
    except RefusedError as error:
        return f"refused: {error}"
    return "differs" if disagreements(policy, recorded) else "agrees"


def test_every_quirk_is_accounted_for():
    unprobed = " ".join(UNPROBED.values()).split()
    assert sorted([*unprobed, *(it.name for it in CASES)]) == sorted(it.name for it in Quirk)


@pytest.mark.parametrize(
    ("quirk", "ray"),
    [(quirk, ray) for quirk in CASES for ray in sorted(set(sides(quirk)))],
    ids=lambda it: getattr(it, "name", it),
)
def test_an_edge_that_is_one_release_off_would_be_wrong(quirk, ray, monkeypatch):
    folder, has_it = FOLDER / f"ray-{ray}" / name_of(quirk), quirk.is_in(Version(ray))
    if quirk in ONLY_SAID:
        assert outcome(folder) == ("differs" if has_it else "agrees")
        return
    is_lost = quirk in (REFUSED_WITH if has_it else REFUSED_WITHOUT)
    measured = outcome(folder)
    assert measured.startswith("refused" if is_lost else "agrees")
    if (quirk, has_it) == (Quirk.SAC_MODELS_REPLACE_DEFAULTS, False):
        saved = compat.read(folder / "checkpoint.zip").config
        assert saved["policy_model_config"]["fcnet_activation"] == "relu"  # It merged them.
        return

    is_in = Quirk.is_in
    monkeypatch.setattr(Quirk, "is_in", lambda it, release: is_in(it, release) != (it is quirk))
    assert outcome(folder) not in ("agrees", measured)


@pytest.mark.parametrize(
    "fixture", find_fixtures([FOLDER]), ids=lambda it: f"{it.stack}-{it.scenario}"
)
def test_without_its_metadata_it_still_differs_only_with_a_word(fixture):
    verdict = acting_verdict(fixture, is_stripped=True)
    assert verdict.outcome not in FAULTS, verdict.detail
