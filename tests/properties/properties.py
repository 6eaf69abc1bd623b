"""What must hold of the parsers that we wrote. Each property takes a seeded `Random` and a folder.

A property passes if it returns or raises `CompatError`, unless it says otherwise.
"""

import collections
import contextlib
import io
import json
import pickle
import random
import tarfile
import tempfile
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import typer
import yaml

import compat
from compat.cli import inspect
from compat.configs import read_experiments
from compat.configs.rules import all_rules, old_spellings
from compat.configs.script import python_file
from compat.model.spaces_file import GivenSpaces
from compat.policy import describe_file, protobuf
from compat.policy.exported_file import ExportedFile
from compat.reading import Installed, inspect_all
from tests.properties.damage import ODD_VALUES, spoiled_bytes, spoiled_data, spoiled_pickle
from tests.reading.building import loads

ROOT = Path(__file__).resolve().parents[2]
#: Every format, framework and layout of weights.
FIXTURES = (
    "0.8.7/ppo-pendulum-filter 0.8.7/ppo-frozenlake-tf 0.8.7/es-valves-tf 1.13.0/dqn-multiagent "
    "1.13.0/ppo-frozenlake-tf2 1.13.0/ppo-attention-tune 2.2.0/ppo-dict 2.2.0/sac-pendulum "
    "2.6.3/ppo-frozenlake 2.9.3/ppo-pendulum-filter 2.9.3/ppo-lstm-newapi "
    "2.20.0/ppo-pendulum-filter-newapi 2.40.0/ppo-pendulum-filter 2.61.0/dqn-multiagent "
    "2.61.0/ppo-dict 2.61.0/ppo-custom-model-oldapi"
).split()
BOX = {"type": "Box", "shape": [2], "low": [0, "-inf"], "high": 1, "dtype": "float32"}
SPACES = {
    "observation_space": {"type": "Dict", "spaces": {"a": BOX, "b": {"type": "Discrete", "n": 3}}},
    "action_space": {"type": "Tuple", "spaces": [{"type": "MultiDiscrete", "nvec": [2, 3]}, BOX]},
    "policies": {"p": {"observation_space": BOX, "action_space": {"type": "MultiBinary", "n": 2}}},
}
CONFIG = {
    "env": "CartPole-v1",
    "lr": {"grid_search": [0.1, 0.01]},
    "lr_schedule": [[0, 0.1], [100, 0.0]],
    "horizon": 10,
    "env_config": {"size": [1, 2]},
    "model": {"fcnet_hiddens": [8, 8], "conv_filters": [[4, [2, 2], 1]], "use_lstm": False},
    "evaluation_config": {"explore": False},
    "exploration_config": {"type": "StochasticSampling"},
    "multiagent": {
        "policies": {"a": [None, None, None, {"gamma": 0.5}]},
        "policies_to_train": ["a"],
    },
}
EXPERIMENT = {"x": {"run": "PPO", "stop": {"timesteps_total": 5}, "config": CONFIG}}


def generated_value(rng, made, depth=0):
    """Data of the kinds that checkpoints hold. Some parts occur twice, as the same object."""
    if made and rng.random() < 0.1:
        return rng.choice(made)
    if depth > 4 or rng.random() < 0.15 * depth + 0.1:
        value = _array(rng) if rng.random() < 0.3 else _hashable(rng)
    else:
        count = rng.choice((0, 1, 2, 3, 4, 1001 if depth > 3 and rng.random() < 0.05 else 2))
        kind = rng.choice((list, tuple, collections.deque, dict, collections.OrderedDict, set))
        if kind is set:
            value = rng.choice((set, frozenset))(_hashable(rng) for _ in range(count))
        elif issubclass(kind, dict):
            value = kind(
                (_hashable(rng), generated_value(rng, made, depth + 1)) for _ in range(count)
            )
        else:
            value = kind(generated_value(rng, made, depth + 1) for _ in range(count))
    made.append(value)
    return value


def _hashable(rng):
    size = rng.choice((0, 1, 3, 255, 256, 300))
    top = rng.choice((128, 256, 0x110000))
    makers = (
        lambda: rng.choice((None, True, False, (), -0.0, float("inf"), 1j)),
        lambda: rng.choice((1, -1)) * rng.getrandbits(rng.choice((1, 8, 16, 31, 32, 64, 2100))),
        lambda: rng.uniform(-1, 1) * 10.0 ** rng.randrange(-300, 300),
        lambda: "".join(chr(rng.randrange(top)) for _ in range(size)),
        lambda: rng.randbytes(size),
        lambda: (rng.randrange(3), "key"),
    )
    return rng.choice(makers)()


def _array(rng):
    code = rng.choice("b1 i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split())
    shape = [rng.randrange(4) for _ in range(rng.randrange(4))]
    numbers = np.random.default_rng(rng.getrandbits(32)).uniform(0, 100, shape)
    array = np.asarray(numbers).astype(rng.choice("<>") + code)
    array = array.transpose(rng.sample(range(array.ndim), array.ndim))
    return array[::2] if array.ndim and rng.random() < 0.2 else array[()]


def _comparable(value):
    """A form in which `==` also compares types, order and the sign of zero."""
    if isinstance(value, np.ndarray | np.generic):
        return isinstance(value, np.ndarray), value.dtype.name, value.shape, value.tolist()
    if isinstance(value, dict):
        return "dict", [(_comparable(key), _comparable(item)) for key, item in value.items()]
    if isinstance(value, list | tuple | collections.deque):
        return isinstance(value, tuple), [_comparable(item) for item in value]
    if isinstance(value, set | frozenset):
        return type(value), sorted(map(repr, value))
    return repr(value)


def the_machine_agrees_with_pickle(rng, folder):
    data = pickle.dumps(generated_value(rng, []), rng.randrange(6))
    try:
        ours = loads(data)
    except compat.CompatError as error:
        raise AssertionError("a sound pickle was refused") from error
    assert _comparable(ours) == _comparable(pickle.loads(data))


def a_pickle_cut_short_is_refused(rng, folder):
    data = pickle.dumps(generated_value(rng, []), rng.randrange(6))
    value = loads(data[: rng.randrange(len(data))])
    raise AssertionError(f"it was read as {value!r:.100}")


def a_spoiled_pickle(rng, folder):
    """Straight into the unpickler, below the layer that turns any exception into a message."""
    files = _files(rng.choice(FIXTURES))
    data = rng.choice([it for it in files.values() if it.startswith(b"\x80")])
    if rng.random() < 0.5:
        data = pickle.dumps(generated_value(rng, []), rng.randrange(6))
    loads(rng.choice((spoiled_bytes, spoiled_pickle))(data, rng))


@cache
def _files(fixture):
    with zipfile.ZipFile(ROOT / "checkpoints" / f"ray-{fixture}" / "checkpoint.zip") as archive:
        return {it.filename: archive.read(it) for it in archive.infolist() if not it.is_dir()}


def _write_spoiled_checkpoint(rng, folder):
    files = dict(_files(rng.choice(FIXTURES)))
    (name,) = rng.choices(list(files), [len(data) ** 0.5 for data in files.values()])
    if name.endswith(("checkpoint.json", "metadata.json", "params.json")) and rng.random() < 0.7:
        files[name] = json.dumps(spoiled_data(json.loads(files[name]), rng)).encode()
    else:
        files[name] = (spoiled_pickle if rng.random() < 0.8 else spoiled_bytes)(files[name], rng)
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def a_spoiled_checkpoint_is_shown(rng, folder):
    _write_spoiled_checkpoint(rng, folder)
    _show(folder, as_json=rng.random() < 0.5)


def _show(path, as_json):
    output = io.StringIO()
    with (
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(io.StringIO()),
        contextlib.suppress(typer.Exit),
    ):
        inspect.run([str(path)], as_json)
    if as_json:
        json.dumps(json.loads(output.getvalue()), allow_nan=False)


def a_spoiled_checkpoint_gives_its_config(rng, folder):
    _write_spoiled_checkpoint(rng, folder)
    _convert(folder)


def a_spoiled_archive(rng, folder):
    stream, kind = io.BytesIO(), rng.choice(("zip", "", "gz", "bz2", "xz"))
    files = _files(FIXTURES[0])
    if kind == "zip":
        with zipfile.ZipFile(stream, "w", rng.choice((0, zipfile.ZIP_DEFLATED))) as archive:
            for name, data in files.items():
                archive.writestr(zipfile.ZipInfo(name), data, archive.compression)
    else:
        with tarfile.open(fileobj=stream, mode=f"w:{kind}") as archive:
            for name, data in files.items():
                member = tarfile.TarInfo(name)
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    data = stream.getvalue()
    # The headers lie at the two ends.
    start, end = rng.choice(((0, 600), (len(data) - 300, len(data)), (0, len(data))))
    (folder / "run").write_bytes(data[:start] + spoiled_bytes(data[start:end], rng) + data[end:])
    assert list(inspect_all([str(folder / "run")], _installed()))


_installed = cache(Installed)


def _convert(source, **options):
    """The report must be JSON, and the generated file must be Python."""
    conversion = compat.convert_config(source, strict=False, **options)
    json.dumps(conversion.as_json())
    if not conversion.blockers:
        compile(python_file([conversion]), "converted.py", "exec")


def _spoiled_text(value, rng, folder):
    name, dump = rng.choice((("a.yaml", yaml.safe_dump), ("a.json", json.dumps)))
    data = dump(value).encode()
    if rng.random() < 0.5:
        at, marks = rng.randrange(len(data)), b"&a |*a |<<: |!!set |!!int |!!binary |? |- |\t|0x|: "
        data = data[:at] + rng.choice(marks.split(b"|")) + data[at:]
    else:
        data = spoiled_bytes(data, rng)
    (folder / name).write_bytes(data)
    return folder / name


def a_spoiled_config_file(rng, folder):
    for experiment in read_experiments(_spoiled_text(EXPERIMENT, rng, folder)):
        _convert(experiment)


def a_config_with_an_odd_value(rng, folder):
    if rng.random() < 0.3:
        _convert(spoiled_data(EXPERIMENT, rng))
        return
    config = {"env": "CartPole-v1"}
    for key in rng.sample([*all_rules(), *old_spellings()], rng.randrange(1, 4)):
        outer, _, inner = key.partition(".")
        value = rng.choice(ODD_VALUES)
        config[outer] = {inner: value} if inner else value
    algorithm = rng.choice(("PPO", "DQN", "SAC", "IMPALA", "APPO"))
    ray = rng.choice(("0.8.7", "1.13", "2.4", "2.9", "2.40"))
    _convert(config, algorithm=algorithm, from_ray=ray, api=rng.choice((None, "new", "old")))


def a_spoiled_spaces_file(rng, folder):
    given = _spoiled_text(SPACES, rng, folder) if rng.random() < 0.5 else spoiled_data(SPACES, rng)
    spaces = GivenSpaces.read(given)
    for name in spaces.entries:
        assert spaces.pair(name)


def a_spoiled_exported_file(rng, folder):
    """Most get a right checksum, as a faulty writer would give them."""
    file = ExportedFile.read(ROOT / "tests" / "policy" / "format-1" / "agent.onnx")
    spoilers = (
        lambda: spoiled_bytes(file.encoded(), rng),
        lambda: ExportedFile(spoiled_bytes(file.graph, rng), file.metadata).encoded(),
        lambda: ExportedFile(file.graph, spoiled_data(file.metadata, rng)).encoded(),
    )
    (folder / "a.onnx").write_bytes(rng.choice(spoilers)())
    _show(folder / "a.onnx", as_json=False)
    describe_file(folder / "a.onnx")


def protobuf_fields_come_back(rng, folder):
    makers = (lambda: rng.getrandbits(63) - 2**62, rng.random, lambda: rng.randbytes(200))
    fields = [(rng.randrange(1, 2**29), rng.choice(makers)()) for _ in range(rng.randrange(9))]
    sized = [(number, value) for number, value in fields if isinstance(value, bytes)]
    assert list(protobuf.decode(protobuf.encode(fields))) == sized


#: Each property, with the number of seeds that the unit tests give it.
PROPERTIES = {
    the_machine_agrees_with_pickle: 200,
    a_pickle_cut_short_is_refused: 100,
    a_spoiled_pickle: 100,
    a_spoiled_checkpoint_is_shown: 20,
    a_spoiled_checkpoint_gives_its_config: 20,
    a_spoiled_archive: 30,
    a_spoiled_config_file: 40,
    a_config_with_an_odd_value: 100,
    a_spoiled_spaces_file: 100,
    a_spoiled_exported_file: 50,
    protobuf_fields_come_back: 50,
}


def holds(prop, seed, parent):
    """Try one seed in a new folder below `parent`. Returns whether the input was accepted."""
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        try:
            prop(random.Random(f"{prop.__name__} {seed}"), Path(folder))
        except compat.CompatError:
            return False
    return True
