"""A preprocessor's NumPy code, traced and built as a graph, against NumPy itself."""

import numpy as np
import pytest

from compat.model.trace import Preprocessing
from compat.policy.graph.preprocessing import preprocessed
from compat.policy.onnx_format import Graph, model_file
from compat.policy.sessions import start_session
from rllib_compat_guest import user_lines
from rllib_compat_guest.tracing import preprocessors


def observation(seed):
    random = np.random.default_rng(seed)
    image = random.integers(256, size=(3, 4, 2), dtype=np.uint8)
    return {"image": image, "speed": random.normal(size=4).astype(np.float32)}


def in_place(seen):
    speed = seen["speed"].copy()
    speed *= 2
    return speed


def written_into_zeros(seen):
    row = np.zeros(7, np.float32)
    row[1:5] = seen["speed"]
    row[2:4] *= 3
    row[6] = 1
    return row


@pytest.mark.parametrize(
    "function",
    [
        lambda it: it["image"][::2, 1:].astype(np.float32) / 255 - 0.5,
        lambda it: it["image"] - np.uint8(100),  # wraps around
        lambda it: it["image"].transpose(2, 0, 1).mean(axis=(1, 2)),
        lambda it: it["image"].T.sum(0, keepdims=True),
        lambda it: (it["image"] * np.array([0.3, 0.7])).max(axis=-1),
        lambda it: np.dot(it["image"], [0.3, 0.7]),
        lambda it: it["speed"] / np.linalg.norm(it["speed"]),
        lambda it: np.concatenate([it["speed"], it["image"].ravel()[:3], [1.0]]),
        lambda it: np.array([np.cos(it["speed"][0]), it["speed"][1] ** 2, 3], np.float32),
        lambda it: np.where(it["speed"] > 0, np.log1p(abs(it["speed"])), -1),
        lambda it: np.clip(np.asarray(it["speed"]), -0.5, None)[:, None] * it["speed"],
        lambda it: np.append(np.flip(it["speed"]), np.min(it["speed"])),
        lambda it: (it["speed"] != 0) & ~(it["speed"] > it["speed"].std()),
        in_place,
        written_into_zeros,
    ],
)
def test_the_graph_gives_what_numpy_gives(function):
    noted = preprocessors.trace([function], observation(0))
    graph, others = Graph(), [observation(seed) for seed in (1, 2, 3)]
    for key, leaf in others[0].items():
        graph.input(f"obs/{key}", leaf.dtype, leaf.shape)
    row = preprocessed(graph, Preprocessing(tuple(noted["steps"]), {}))
    graph.output("row", row, np.float64, [noted["parts"][0][1]])
    feeds = {f"obs/{key}": np.stack([it[key] for it in others]) for key in others[0]}
    (found,) = start_session(model_file(graph.encoded())).run(None, feeds)
    np.testing.assert_allclose(found, [np.ravel(function(it)) for it in others], 1e-5, 1e-6)


@pytest.mark.parametrize(
    "function",
    [
        lambda it: it["speed"] if it["speed"][0] > 0 else -it["speed"],
        lambda it: np.sort(it["speed"]),
        lambda it: np.eye(256)[it["image"][0, 0, 0]],
        lambda it: [float(it["speed"][0])],
    ],
)
def test_code_that_reads_the_values_is_refused_at_its_line(function):
    original = np.array
    with pytest.raises((TypeError, IndexError)) as refusal:
        preprocessors.trace([function], observation(0))
    assert f"line {function.__code__.co_firstlineno} " in user_lines.of_error(refusal.value)
    assert np.array is original
