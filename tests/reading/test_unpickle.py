"""What the unpickler gives for data, for code and for objects."""

import collections
import enum
import functools
import io
import pickle
import sys

import cloudpickle
import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from compat import CompatError
from compat.reading import Code, Instance, Ref, Space, load_pickle
from compat.reading.pickles import bytecode
from compat.reading.pickles.machine import RecordedCall
from compat.reading.pickles.unpickler import CYCLE, Findings, Unpickler
from tests.reading.building import loads, write

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=60)
PROTOCOLS = st.integers(0, 5)
KEYS = st.none() | st.booleans() | st.integers() | st.text() | st.binary()
PLAIN = st.recursive(
    KEYS | st.floats(allow_nan=False) | st.frozensets(KEYS) | st.sets(KEYS),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(KEYS, inner),
    max_leaves=8,
)
NUMBERS = st.one_of(
    arrays.boolean_dtypes(),
    arrays.integer_dtypes(),
    arrays.unsigned_integer_dtypes(),
    arrays.floating_dtypes(),
    arrays.complex_number_dtypes(),
)


@SEEDED
@given(PLAIN, PROTOCOLS)
def test_plain_values_come_back_equal(value, protocol):
    assert loads(pickle.dumps(value, protocol)) == value


@SEEDED
@given(st.data(), NUMBERS, PROTOCOLS)
def test_arrays_come_back_equal_in_any_memory_order(data, dtype, protocol):
    array = data.draw(arrays.arrays(dtype, arrays.array_shapes(min_dims=0, min_side=0, max_side=3)))
    array = array.transpose(data.draw(st.permutations(range(array.ndim))))
    back = loads(pickle.dumps(array, protocol))
    assert back.shape == array.shape and back.dtype == array.dtype
    assert back.tobytes() == array.tobytes()


@pytest.mark.parametrize("module", [b"numpy.core", b"numpy._core"])
def test_both_generations_of_numpy(module):
    data = pickle.dumps([np.eye(2), np.float32(1.5), np.str_("a")], 2)
    back = loads(data.replace(b"numpy._core", b"numpy.core").replace(b"numpy.core", module))
    assert (back[0].tolist(), back[1:], type(back[1])) == ([[1, 0], [0, 1]], [1.5, "a"], np.float32)


@pytest.mark.parametrize("dtype", [object, [("a", "f4")], "datetime64[s]", "U2"])
@pytest.mark.parametrize("protocol", [2, 5])
def test_other_dtypes_are_not_rebuilt(dtype, protocol):
    assert isinstance(loads(pickle.dumps(np.zeros(2, dtype), protocol)), Instance)


def test_an_array_with_too_few_bytes_is_refused():
    data = pickle.dumps(np.zeros(7, np.uint8), 4).replace(b"K\x07\x85", b"K\x09\x85")
    with pytest.raises(CompatError, match=r"shape \(9,\) with 7 bytes"):
        loads(data)


def _dict(pairs):
    return gymnasium.spaces.Dict(collections.OrderedDict(pairs))


SIZES = st.lists(st.integers(1, 4), min_size=1, max_size=3)
SPACES = st.recursive(
    st.builds(gymnasium.spaces.Discrete, st.integers(1, 99), start=st.integers(-3, 3))
    | st.builds(gymnasium.spaces.MultiDiscrete, SIZES)
    | st.builds(gymnasium.spaces.MultiBinary, SIZES | st.integers(1, 4))
    | st.builds(
        gymnasium.spaces.Box,
        st.integers(0, 5),
        st.integers(5, 255),
        SIZES.map(tuple),
        st.sampled_from([np.float32, np.float64, np.uint8, np.int64]),
    ),
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(gymnasium.spaces.Tuple)
        | st.dictionaries(st.sampled_from(["z", "space", "a", "m"]), inner, min_size=1).map(_dict)
    ),
    max_leaves=5,
)


def check_space(found, space):
    assert found.kind == type(space).__name__
    if hasattr(space, "spaces"):
        parts = space.spaces if found.kind == "Dict" else dict(enumerate(space.spaces))
        assert list(found.children) == list(parts)
        for key, part in parts.items():
            check_space(found.children[key], part)
        return
    assert (found.shape, found.dtype) == (space.shape, space.dtype.name)
    fields = {"Box": ("low", "high"), "Discrete": ("n", "start"), "MultiDiscrete": ("nvec",)}
    for name in fields.get(found.kind, ()):
        np.testing.assert_array_equal(getattr(found, name), getattr(space, name))


@SEEDED
@given(SPACES, st.integers(2, 5))
def test_pickled_spaces_come_back_with_their_key_order(space, protocol):
    check_space(loads(pickle.dumps(space, protocol)), space)


@SEEDED
@given(SPACES)
def test_spaces_come_back_from_rllibs_own_dicts(space):
    from ray.rllib.utils.serialization import space_to_dict

    from compat.reading.spaces import space_of

    check_space(space_of(loads(pickle.dumps(space_to_dict(space)))), space)


def test_spaces_with_their_keys_in_another_order_differ():
    one, two = Space("Discrete", n=1), Space("Discrete", n=2)
    assert Space("Dict", children={"a": one, "b": two}) == Space(
        "Dict", children={"a": one, "b": two}
    )
    assert Space("Dict", children={"a": one, "b": two}) != Space(
        "Dict", children={"b": two, "a": one}
    )


@pytest.mark.parametrize("way", ["pickle", "zip", "stream"])
def test_torch_tensors_become_arrays_whatever_their_device(way, tmp_path, monkeypatch):
    import torch

    grid = torch.arange(24.0).reshape(4, 6)
    tensors = {
        "view": grid[1:, ::2].T,
        "parameter": torch.nn.Parameter(grid),
        "scalar": torch.tensor(3),
        "empty": torch.zeros(0, 2),
        "half": grid.half(),
        "bfloat": grid.bfloat16(),
        "flags": grid > 4,
    }
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:0")
    stream = io.BytesIO()
    if way == "pickle":
        pickle.dump(tensors, stream)
    else:
        torch.save(tensors, stream, _use_new_zipfile_serialization=way == "zip")
    assert b"cuda:0" in stream.getvalue()
    back = load_pickle(write(tmp_path / "file", stream.getvalue()))
    for name, tensor in tensors.items():
        expected = (tensor.float() if name == "bfloat" else tensor).detach().numpy()
        np.testing.assert_array_equal(back[name], expected, strict=True)


class Colour(enum.Enum):
    RED = "red"


class Slotted:
    __slots__ = ("size",)


def test_objects_become_stand_ins():
    slotted = Slotted()
    slotted.size = 3
    saved = [Slotted, slotted, functools.partial(max, 1), collections.deque([1]), Colour]
    kind, instance, partial, deque, colour = loads(pickle.dumps(saved))
    assert (kind, colour) == (Ref(__name__, "Slotted"), Ref(__name__, "Colour"))
    assert (instance.type, instance.attributes) == (kind, {"size": 3})
    assert (partial.args, deque) == ((Ref("builtins", "max"),), [1])


def test_code_saved_by_value_is_described():
    class Local(collections.UserDict):
        def method(self):
            return Local

    findings = Findings()
    data = cloudpickle.dumps([lambda agent, *more, worker, **kw: np.sum("a"), Local, Local()])
    function, kind, instance = Unpickler(findings, len(data)).load(memoryview(data))
    assert function.parameters == ("agent", "*more", "worker", "**kw")
    assert (function.module, function.names, function.constants) == (
        __name__,
        ("np", "sum"),
        ("a",),
    )
    assert kind == Code("class", __name__, "Local", bases=(Ref("collections", "UserDict"),))
    assert instance.type == kind and Ref("numpy", "") in findings.references
    assert frozenset.intersection(*findings.pythons) == {"{}.{}".format(*sys.version_info)}


#: `lambda a: a.b is None` and `lambda a: "p"`, as each Python compiled them: code, line table.
COMPILED = [
    ("3.7", "7c006a0064006b085300", "", "3.5 3.6 3.7"),
    ("3.7", "64015300", "", "3.5 3.6 3.7"),
    ("3.8", "7c006a0064006b085300", "", "3.8 3.9"),
    ("3.8", "64015300", "", "3.8 3.9"),
    ("3.9", "7c006a00640075005300", "", "3.9"),
    ("3.9", "64015300", "", "3.8 3.9"),
    ("3.10", "7c006a00640075005300", "0a00", "3.10"),
    ("3.10", "64015300", "0400", "3.10"),
    ("3.11", "97007c006a000000000000000000640075005300", "", "3.11"),
    ("3.11", "970064015300", "", "3.11"),
    ("3.12", "97007c006a00000000000000000000000000000000000000640075005300", "", "3.12"),
    ("3.12", "97007901", "", "3.12"),
    ("3.13", "95005500520000000000000000000000000000000000000053004c002400", "", "3.13"),
    ("3.13", "95006701", "", "3.13"),
]


@pytest.mark.parametrize(("python", "code", "lines", "fitting"), COMPILED)
def test_the_python_is_told_from_its_bytecode(python, code, lines, fitting):
    minor = int(python.split(".")[1])
    counts, names = (1,) * (5 if minor < 8 else 6), ("f", "n", *(["n"] if minor > 10 else []))
    code, lines = memoryview(bytes.fromhex(code)), memoryview(bytes.fromhex(lines))
    call = RecordedCall(
        Ref("types", "CodeType"), (*counts, code, (), (), (), *names, 1, lines, (), ())
    )
    assert bytecode.pythons(call) == set(fitting.split()) and python in fitting.split()


def test_a_cycle_is_cut():
    ring = {"items": []}
    ring["items"].append(ring)
    assert loads(pickle.dumps(ring)) == {"items": [CYCLE]}


class Link:
    pass


def test_a_users_dense_object_graph_is_read_and_not_refused():
    links = [Link() for _ in range(80)]
    for link in links:
        link.others = links[:]
    assert loads(pickle.dumps({"graph": links[0], "lr": 0.1}))["lr"] == 0.1
