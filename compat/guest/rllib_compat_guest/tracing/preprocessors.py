"""A custom preprocessor's NumPy code, as a list of steps.

The code is run on `Symbol`s, which note what is done to them. Each step gives one flat row of
numbers. Whatever only moves numbers, such as slicing, joining or broadcasting, is found out by
doing it to their positions, and becomes one `take`.
"""

from __future__ import annotations

import inspect
import sys
from functools import partial
from typing import Any, Callable, Sequence

import numpy as np
import tree

from rllib_compat_guest import user_lines
from rllib_compat_guest.live import View
from rllib_compat_guest.live.base import swapped
from rllib_compat_guest.live.modules import ModuleView
from rllib_compat_guest.live.policies import custom_preprocessor

_ELEMENTWISE = (
    "add subtract multiply divide true_divide power maximum minimum negative absolute sign floor "
    "ceil sqrt exp log tanh sin cos greater greater_equal less less_equal equal"
).split()
_REWRITTEN: dict[str, Callable[..., Any]] = {
    "square": lambda x: x * x,
    "log1p": lambda x: np.log(x + 1.0),
    "fabs": np.absolute,
    "not_equal": lambda x, y: np.equal(np.equal(x, y), False),
    "invert": lambda x: np.equal(x, False),
    "bitwise_and": np.minimum,  # of booleans; of other numbers the check fails
    "bitwise_or": np.maximum,
}
_MOVING = (
    "concatenate stack hstack vstack dstack append reshape ravel transpose swapaxes moveaxis "
    "squeeze expand_dims atleast_1d tile repeat flip roll take delete copy"
).split()
_REDUCING = {"amax": "max", "amin": "min", **{it: it for it in ("sum", "mean", "max", "min")}}


class Symbol(np.lib.mixins.NDArrayOperatorsMixin):
    """An array whose numbers are the result of one step."""

    def __init__(self, steps: list[Any], step: dict[str, Any], like: np.ndarray) -> None:
        self.steps, self.number = steps, len(steps)
        self.shape, self.dtype, self.size, self.ndim = like.shape, like.dtype, like.size, like.ndim
        steps.append(step)

    def _after(self, name: str, inputs: Sequence[Symbol], like: Any, **more: Any) -> Symbol:
        step = {"do": name, "of": [it.number for it in inputs], **more}
        return Symbol(self.steps, step, np.asanyarray(like))

    def _symbol(self, value: Any) -> Symbol:
        if isinstance(value, Symbol):
            return value
        if any(isinstance(it, Symbol) for it in tree.flatten(value)):
            return self._moved(np.stack, [self._symbol(it) for it in value])
        return self._after("constant", [], value, numbers=np.ravel(value).astype(float).tolist())

    def _moved(self, move: Callable[[Any], Any], parts: Sequence[Symbol]) -> Symbol:
        """The result of a function of `parts` that only moves their numbers."""
        ends = np.cumsum([it.size for it in parts])
        places = [np.arange(end - it.size, end).reshape(it.shape) for it, end in zip(parts, ends)]
        taken = np.asanyarray(move(places))
        like = taken.astype(np.result_type(*(it.dtype for it in parts)))
        is_all = np.array_equal(taken.ravel(), np.arange(ends[-1]))
        return self._after("take", parts, like, places=None if is_all else taken.ravel().tolist())

    def _elementwise(self, name: str, function: Any, operands: Sequence[Any]) -> Symbol:
        symbols = [self._symbol(it) for it in operands]
        ones = [np.ones(it.shape, it.dtype) for it in symbols]
        like = function(*(it if np.isscalar(it) else one for it, one in zip(operands, ones)))
        spread = [
            it if it.size == 1 else it._moved(lambda p: np.broadcast_to(p[0], like.shape), [it])
            for it in symbols
        ]
        return self._after(name, spread, like).astype(like.dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **keywords: Any) -> Any:
        name, (target,) = ufunc.__name__, keywords.pop("out", (None,))
        is_known = name in (*_ELEMENTWISE, *_REWRITTEN) and method == "__call__" and not keywords
        if not is_known or isinstance(target, np.ndarray):
            raise TypeError(f"this use of numpy.{name} is not traced")
        if name in _REWRITTEN:
            return _REWRITTEN[name](*operands)
        return self._elementwise(name.replace("true_", ""), ufunc, operands)

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        name, first = function.__name__, arguments[0]
        if name in ("clip", "std", *_REDUCING):
            return getattr(self._symbol(first), _REDUCING.get(name, name))(
                *arguments[1:], **keywords
            )
        if name == "dot" and self._symbol(arguments[1]).ndim == 1:  # as in turning an image grey
            return (self._symbol(first) * self._symbol(arguments[1])).sum(axis=-1)
        if name == "norm" and len(arguments) == 1 and "ord" not in keywords:
            return np.sqrt((first * first).sum(**keywords))
        if name == "where":
            return self._elementwise(name, function, arguments)
        if name not in _MOVING:
            raise TypeError(f"numpy.{name} is not traced")
        dtype = keywords.pop("dtype", None)
        if name.endswith(("concatenate", "stack")):
            parts = [self._symbol(it) for it in first]
            moved = self._moved(lambda p: function(p, *arguments[1:], **keywords), parts)
            return moved.astype(dtype or moved.dtype)
        count = 2 if name == "append" else 1
        parts = [self._symbol(it) for it in arguments[:count]]
        return self._moved(lambda p: function(*p, *arguments[count:], **keywords), parts)

    def __getattr__(self, name: str) -> Any:
        if name in ("reshape", "flatten", "ravel", "transpose", "squeeze", "swapaxes", "copy"):
            return lambda *a, **k: self._moved(lambda p: getattr(p[0], name)(*a, **k), [self])
        if name == "T":
            return self.transpose()
        if name in _REDUCING:
            return partial(self._reduced, name)
        raise AttributeError(f"an array's {name} is not traced")

    def _reduced(self, name: str, axis: Any = None, keepdims: bool = False) -> Symbol:
        axes = list(range(self.ndim)) if axis is None else np.ravel(axis).tolist()
        like = getattr(np.ones(self.shape, self.dtype), name)(axis, keepdims=keepdims)
        grouped = self._moved(lambda p: np.moveaxis(p[0], axes, range(-len(axes), 0)), [self])
        return self._after(name, [grouped], like, size=like.size)

    def astype(self, dtype: Any, copy: bool = True) -> Symbol:
        return self._after("cast", [self], np.ones(self.shape, dtype), dtype=np.dtype(dtype).name)

    def clip(self, a_min: Any = None, a_max: Any = None) -> Any:
        raised = self if a_min is None else np.maximum(self, a_min)
        return raised if a_max is None else np.minimum(raised, a_max)

    def __getitem__(self, key: Any) -> Symbol:
        return self._moved(lambda places: places[0][key], [self])

    def __setitem__(self, key: Any, value: Any) -> None:
        def put(places: Any) -> Any:
            places[0][key] = places[1]
            return places[0]

        self.number = self._moved(put, [self, self._symbol(value).astype(self.dtype)]).number

    def std(self, axis: Any = None) -> Any:
        return np.sqrt(np.square(self - self.mean(axis, keepdims=True)).mean(axis))

    def __len__(self) -> int:
        return int(self.shape[0])

    def __array__(self, *arguments: Any, **keywords: Any) -> Any:
        raise TypeError("the observation's values are read here, and a trace has none")

    __bool__ = __float__ = __index__ = __int__ = __array__


def _converting(original: Any, value: Any, dtype: Any = None, **keywords: Any) -> Any:
    """Stand in for `numpy.array`, which its argument cannot override as it can other functions."""
    found = [it for it in tree.flatten(value) if isinstance(it, Symbol)]
    if not found:
        return original(value, dtype, **keywords)
    symbol = found[0]._symbol(value)
    return symbol.astype(dtype or symbol.dtype)


def _blank(start: Symbol, zeros: Any, *arguments: Any, **keywords: Any) -> Any:
    """Stand in for `numpy.zeros`, so that parts of the observation can be written into it."""
    array = zeros(*arguments, **keywords)
    is_users = not user_lines.is_foreign(sys._getframe(1).f_code.co_filename)
    return start._symbol(array) if is_users else array


def of_policy(view: View, policy_id: str) -> list[Callable[[Any], Any]]:
    """The functions of the user's that an observation passes on its way to the network."""
    if not isinstance(view, ModuleView):
        own = custom_preprocessor(view.runner.policy_map[policy_id], view.runner, policy_id)
        return [own.transform] if own else []
    functions: list[Callable[[Any], Any]] = []
    for connector in view.runner._env_to_module.connectors:
        if hasattr(connector, "preprocess"):
            takes_episode = "episode" in inspect.signature(connector.preprocess).parameters
            keywords = {"episode": None} if takes_episode else {}
            functions.append(partial(connector.preprocess, **keywords))
    return functions


def trace(functions: Sequence[Callable[[Any], Any]], observation: Any) -> dict[str, Any]:
    """The steps that the functions take, and the place and size of each part of their result."""
    steps: list[Any] = []

    def symbol(place: tuple[Any, ...], leaf: Any) -> Symbol:
        return Symbol(steps, {"do": "read", "of": [], "place": list(place)}, np.asarray(leaf))

    value = tree.map_structure_with_path(symbol, observation)
    start = tree.flatten(value)[0]
    converters = {name: partial(_converting, getattr(np, name)) for name in ("array", "asarray")}
    blanks = dict.fromkeys(("zeros", "empty"), partial(_blank, start, np.zeros))
    with swapped(np, **converters, **blanks):
        for function in functions:
            value = function(value)
    value = start._symbol(value) if isinstance(value, list) else value
    parts = {place: start._symbol(it) for place, it in tree.flatten_with_path(value)}
    start._moved(lambda places: np.concatenate([it.ravel() for it in places]), [*parts.values()])
    return {"steps": steps, "parts": [[list(place), it.size] for place, it in parts.items()]}
