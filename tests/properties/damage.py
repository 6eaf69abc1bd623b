"""Ways to spoil an input: its bytes, the values in a pickle, or the values in plain data."""

import copy
import pickle
import pickletools
import re
from functools import lru_cache

#: Values that some reader does not expect where it looks.
ODD_VALUES = (
    *(None, True, False, 0, 1, -1, 2, 7, 2**31, 10**30, 0.5, -1.5, 1e308),
    *(float("inf"), float("nan"), "", "x", "auto", "None", "1e-4", "a.b", "é\n'\"\\", "\ud800"),
    *([], [0], [[]], [None], ["x"], [[0, 1]], [[1, 2], [3]], [1, 2, 3], {}, {"x": 1}, {1: 2}),
    *({"type": None}, {None: []}, {"grid_search": [1, None]}, {"grid_search": [{}, [], "x"]}),
)
_PUSHES_A_VALUE = re.compile(r"(SHORT_)?BIN(UNICODE|INT\d?|FLOAT|BYTES|GET)|NONE|NEW(TRUE|FALSE)")


def spoiled_bytes(data, rng):
    """`data` cut short, or with a piece removed, repeated or changed."""
    data, at = bytearray(data), rng.randrange(len(data))
    way = rng.randrange(5)
    if way == 0:
        del data[at:]
    elif way == 1:
        del data[at : at + rng.randrange(1, 30)]
    elif way == 2:
        data[at:at] = data[rng.randrange(len(data)) :][: rng.randrange(1, 30)]
    elif way == 3:
        data[at] ^= 1 << rng.randrange(8)
    else:
        data[at] = rng.randrange(256)
    return bytes(data)


def spoiled_pickle(data, rng):
    """A pickle that is still well formed, with one value in place of another.

    Random bytes seldom get past the first check. This reaches the code that reads RLlib's layouts.
    """
    spans = _value_spans(data)
    if not spans:
        return spoiled_bytes(data, rng)
    start, end, inner = rng.choices(spans, [len(it[2]) // 20 + 1 for it in spans])[0]
    if inner:
        changed = spoiled_pickle(inner, rng)
        new = pickle.BINBYTES + len(changed).to_bytes(4, "little") + changed
    elif rng.random() < 0.3:
        other_start, other_end, _ = rng.choice(spans)
        new = data[other_start:other_end]
    else:
        new = pickletools.optimize(pickle.dumps(rng.choice(ODD_VALUES), 2))[2:-1]
    return data[:start] + new + data[end:]


@lru_cache(maxsize=64)
def _value_spans(data):
    """Where each simple value starts and ends, and the pickle that it holds, if it is one."""
    try:
        steps = list(pickletools.genops(data))
    except ValueError:
        return []
    spans = []
    for (opcode, value, start), (_, _, end) in zip(steps, steps[1:], strict=False):  # noqa: RUF007
        if _PUSHES_A_VALUE.fullmatch(opcode.name):
            is_pickle = isinstance(value, bytes) and value[:1] == b"\x80" and value[-1:] == b"."
            spans.append((start, end, value if is_pickle else b""))
    return spans


def spoiled_data(value, rng):
    """A copy of nested dicts and lists, with one part removed or replaced."""
    value = copy.deepcopy(value)
    holder, key = rng.choice(list(_places(value)))
    if rng.random() < 0.15:
        del holder[key]
    else:
        holder[key] = copy.deepcopy(rng.choice(ODD_VALUES))
    return value


def _places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])
