"""What some Ray releases did and others did not, where no default shows it.

This is the one table of such differences. Code asks whether a release has a quirk, and never
compares versions. To add one, add its row.
"""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass

from packaging.version import Version


@dataclass(frozen=True)
class Span:
    what: str
    since: str = "0"
    until: str | None = None  #: the first release that no longer has it

    def covers(self, release: Version) -> bool:
        return release >= Version(self.since) and not (
            self.until and release >= Version(self.until)
        )


class Quirk(enum.Enum):
    # Observations.
    DISCRETE_AS_NUMBERS = Span("MultiDiscrete observations are not one-hot coded", until="1.2")
    PAST_ACTIONS_AS_NUMBERS = Span("An LSTM's previous action is not one-hot coded", until="1.1")
    ONE_HOT_IGNORES_START = Span("The one-hot does not take off a Discrete's start", until="2.1")
    RAM_WRAPS_AROUND = Span("Atari RAM is rescaled in its own dtype", until="1.3")
    SMALL_FILTER_EPSILON = Span("The filter adds 1e-8 to the deviation, not 1e-6", until="1.10")
    FILTER_RETURNS_FLOATS = Span("Filtered integers are not cast back", until="1.10")
    GRAPHS_KEEP_INTEGERS = Span(
        "TensorFlow's graphs cast observations to their space's dtype", since="1.1"
    )
    PREFERENCE_ENDS_PREPROCESSING = Span("`preprocessor_pref=None` switches it off", since="2.1")
    PREFERENCE_BRIEFLY_ENDS_IT = Span("So it did in one release before", since="1.7", until="1.8")
    # Networks.
    RECTIFIED_IMAGE_VALUE = Span("torch puts a ReLU on an image network's value", until="1.0")
    BARE_VECTOR_BRANCHES = Span("Vectors beside images pass no layers of their own", until="1.10")
    HARD_LSTM_GATES = Span("TensorFlow's LSTM is that of compat.v1, with hard gates", until="0.8.7")
    MAYBE_TENSORFLOW_1 = Span("It runs on TensorFlow 1, whose LSTM has other gates", until="2.0")
    SOFTMAX_OVER_BATCH = Span("torch's dueling atoms are normalized over the batch", until="1.5")
    PLAIN_SOFTMAX_OVER_BATCH = Span("So are torch's atoms without dueling", until="1.0")
    DUELING_CENTRES_ATOMS = Span("An RLModule's dueling mean is over the atoms", since="2.41")
    WIDE_LOG_STD = Span("SAC's log deviations reach down to -20, not -5", until="1.4")
    SAC_SHARES_ONE_MODEL = Span("SAC's actor and critics are stacks on one model", until="1.3")
    # Actions.
    UNSQUASHES_IN_WRAPPER = Span("The sampler clips, and then a wrapper unsquashes", until="1.5")
    RUNNER_NEVER_SCALES = Span("The new API's runner neither unsquashes nor clips", until="2.10")
    UNSQUASHES_WITHOUT_BOUNDS = Span("Unsquashing multiplies by an infinite range", until="1.11")
    CHOOSES_INTEGERS = Span("A Box of integers is chosen from, not Gaussian", since="1.4")
    MIXES_UP_DICT_ACTIONS = Span("Sorted keys get the parts in the space's order", until="1.12")
    UNSQUASHES_INTEGERS = Span("Unsquashing adds `low` to a Box of integers", since="1.13")
    CUTS_MULTI_DISCRETE = Span("A module's greedy MultiDiscrete action is cut short", until="2.49")
    # Configs.
    ENV_CONFIG_REACHES_MAKE = Span("`env_config` is passed to `gym.make`", since="1.0")
    MODEL_SHARES_LAYERS = Span("`vf_share_layers` is read from `model`", since="1.2")
    VF_CLIP_CAPS_LOSS = Span("`vf_clip_param` caps the loss", since="1.12")
    BETA_NEVER_ANNEALED = Span("Prioritized replay's beta stays as it is", since="0.8.6")
    SAC_MODELS_REPLACE_DEFAULTS = Span("A given model dict of SAC's replaces its own", since="2.2")
    SAC_MODELS_FOLLOW_MODEL = Span("SAC's model dicts start from `model`", since="2.4")
    TIME_LIMITS_BOOTSTRAP = Span("Values look past a time limit", since="2.3")
    MODULES_READ_MODEL_CONFIG = Span("RLModules read `model_config`, not `model`", since="2.12")
    NUM_SGD_ITER_IGNORED = Span("`num_epochs` alone counts", since="2.38")
    SAC_HAS_THREE_RATES = Span("SAC's RLModule has three learning rates", since="2.36")
    ATARI_SKIPS_BY_CONFIG = Span("Frames are skipped by `frameskip`, not by the id", since="2.3")
    OLD_API_READS_LEARNER_BATCH = Span(
        "`train_batch_size_per_learner` sizes the old API's batches too", since="2.41"
    )
    SAC_FUSES_ENCODERS = Span("SAC's critics fuse two encoders", since="2.55")

    def is_in(self, release: Version) -> bool:
        """Whether that release of Ray has it."""
        return self.value.covers(release)


def earlier_patches(releases: Sequence[str]) -> list[str]:
    """The patches before these, in the same minor release, that had other quirks."""
    edges = {edge for it in Quirk for edge in (it.value.since, it.value.until) if edge}
    inner = sorted(it.release for it in map(Version, edges) if it.micro)
    series = {Version(ray).release[:2] for ray in releases}
    return [f"{a}.{b}.{patch - 1}" for a, b, patch in inner if (a, b) in series]
