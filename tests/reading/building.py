"""Small hand-made files in RLlib's layouts, for what no real checkpoint shows."""

import pickle

import numpy as np

from compat.reading.pickles.unpickler import Findings, Unpickler

WEIGHTS = {"_logits._model.0.weight": np.arange(6, dtype=np.float32).reshape(2, 3)}


def loads(data):
    return Unpickler(Findings(), len(data)).load(memoryview(data))


def write(path, value, protocol=4):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(value if isinstance(value, bytes) else pickle.dumps(value, protocol))
    return path


def one_file(path, policy="default_policy", iteration=None, **worker):
    """A checkpoint as before Ray 2.0."""
    state = {"filters": {}, "state": {policy: WEIGHTS}, **worker}
    if iteration is not None:
        write(path.with_name(f"{path.name}.tune_metadata"), {"iteration": iteration})
    return write(path, {"worker": pickle.dumps(state, 4)})


def trial(folder, *numbers):
    for number in numbers:
        one_file(folder / f"checkpoint_{number}" / f"checkpoint-{number}", iteration=number)
    return folder


def edit(path, old, new):
    """Change text in a pickle for other text of the same length."""
    data = path.read_bytes()
    assert old in data and len(old) == len(new)
    path.write_bytes(data.replace(old, new))
