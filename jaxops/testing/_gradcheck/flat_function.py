"""A user's function and its derivatives, flattened to lists of floating-point arrays."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .coordinates import (
    ArraySpec,
    Floats,
    Point,
    epsilon,
    is_inexact,
    join,
    signed_uniform,
    to_vector,
    widen,
)
from .options import MODE_NAMES, Options, integer
from .staging import NATIVE, Staged, to_arrays

MAX_ELEMENTS = 2**24
MAX_ARRAYS = 2048

Arrays = list[jax.Array]
# The first argument is the precision to which the arguments held constant are raised.
FlatCallable = Callable[[np.dtype | None, Arrays], Arrays]


@dataclasses.dataclass(frozen=True)
class FlatFunction:
    """A function from a list of arrays to a list of arrays, with its test point and value."""

    function: FlatCallable
    inputs: list[ArraySpec]
    outputs: list[ArraySpec]
    point: Point
    value: Floats
    device: Any  # where the user's arrays are committed, or None
    subject: str = "f"
    order: int = 1

    def at(self, point: Point) -> Floats:
        """The value, from a plain call."""
        return join(self.function(None, _on_device(self.inputs, point, self.device)))

    @property
    def stops_gradients(self) -> bool:
        return self._traced is not None and self._traced.stops_gradients

    @property
    def traceable(self) -> bool:
        return self._traced is not None

    @functools.cached_property
    def eps(self) -> float:
        """The coarsest rounding in the function, as the user calls it."""
        inner = self._traced.eps if self._traced else 0.0
        return max(inner, *(epsilon(spec.dtype) for spec in self.inputs + self.outputs))

    @functools.cached_property
    def _traced(self) -> Staged | None:
        # JAX remembers how it narrowed a 64-bit NumPy constant for as long as a trace holds it.
        # Keeping this one alive stops a later float64 trace from leaving its own version behind.
        try:
            return Staged(self.function, [self.inputs], NATIVE, jit=True)
        except Exception:  # Python control flow, NumPy calls and the like
            return None


def flatten(f: Callable[..., Any], args: Any, argnums: int | Sequence[int] | None) -> FlatFunction:
    """Call `f` once, eagerly, and describe it as a function of its floating-point arrays."""
    if not callable(f):
        raise TypeError(f"check_grads: f must be callable, got {type(f).__name__}")
    if not isinstance(args, Iterable) or isinstance(args, dict | str) or hasattr(args, "shape"):
        raise TypeError(
            f"check_grads: args must be a tuple of arguments, got {type(args).__name__}; "
            "for one argument write (x,)"
        )
    args = tuple(args)
    chosen = _chosen_arguments(argnums, len(args))
    named, tree = jax.tree.flatten_with_path(args)
    if any(isinstance(leaf, jax.core.Tracer) for _, leaf in named):
        raise TypeError("check_grads: args must be concrete; call it outside jit, vmap and grad")
    varied = {
        position: ("args" + jax.tree_util.keystr(path), leaf)
        for position, (path, leaf) in enumerate(named)
        if path[0].idx in chosen and is_inexact(leaf)
    }
    inputs = _specs(list(varied.values()), "differentiated arguments")
    leaves = [leaf for _, leaf in varied.values()]
    point = [spec.rounded(to_vector(leaf)) for spec, leaf in zip(inputs, leaves, strict=True)]

    def call(floor: np.dtype | None, arrays: Arrays) -> list[tuple[str, Any]]:
        given = dict(zip(varied, arrays, strict=True))
        merged = [given[i] if i in given else _held(x, floor) for i, (_, x) in enumerate(named)]
        results, _ = jax.tree.flatten_with_path(f(*jax.tree.unflatten(tree, merged)))
        return [("out" + jax.tree_util.keystr(path), y) for path, y in results if is_inexact(y)]

    def function(floor: np.dtype | None, arrays: Arrays) -> Arrays:
        return [jnp.asarray(y) for _, y in call(floor, arrays)]

    device = _committed_device(leaves)
    results = call(None, _on_device(inputs, point, device))
    outputs = _specs(results, "results of f")
    return FlatFunction(function, inputs, outputs, point, join([y for _, y in results]), device)


def differentiate(
    function: FlatCallable, mode: str, floor: np.dtype | None, arrays: Arrays, seeds: Arrays
) -> tuple[Arrays, Arrays]:
    """The value and the derivative along `seeds`: tangents, or cotangents in reverse mode."""

    def bound(xs: Arrays) -> Arrays:
        return function(floor, xs)

    if mode == "fwd":
        return jax.jvp(bound, (arrays,), (seeds,))
    if mode == "lin":
        values, push = jax.linearize(bound, arrays)
        return values, push(seeds)
    values, pull = jax.vjp(bound, arrays)
    # Given wider inputs, f may or may not return wider outputs.
    cast = [
        s if s.dtype == y.dtype else s.astype(y.dtype) for s, y in zip(seeds, values, strict=True)
    ]
    return values, pull(cast)[0]


def derivative_of(flat: FlatFunction, mode: str, options: Options) -> FlatFunction:
    """The derivative as a function of the inputs and of a random seed, for the next order."""
    count, rng = len(flat.inputs), options.rng(flat.subject + mode)
    if mode == "rev":
        word, sources, targets = "cotangent", flat.outputs, flat.inputs
    else:
        word, sources, targets = "tangent", flat.inputs, flat.outputs
    seeds, outputs = (
        [dataclasses.replace(spec, name=f"{word}({spec.name})") for spec in specs]
        for specs in (sources, targets)
    )
    drawn = [s.rounded(signed_uniform(rng, (s.size,))) for s in seeds]

    def function(floor: np.dtype | None, arrays: Arrays) -> Arrays:
        return differentiate(flat.function, mode, floor, arrays[:count], arrays[count:])[1]

    inputs, point = flat.inputs + seeds, [*flat.point, *drawn]
    value = join(function(None, _on_device(inputs, point, flat.device)))
    subject = f"{MODE_NAMES[mode]} of {flat.subject}"
    return FlatFunction(
        function, inputs, outputs, point, value, flat.device, subject, flat.order + 1
    )


def _on_device(specs: Sequence[ArraySpec], point: Point, device: Any) -> Arrays:
    return jax.device_put(to_arrays(specs, point), device)


def _chosen_arguments(argnums: int | Sequence[int] | None, count: int) -> set[int]:
    if argnums is None:
        return set(range(count))
    listed = argnums if isinstance(argnums, Iterable) else [argnums]
    return {integer("argnums", number, -count, count - 1) % count for number in listed}


def _specs(named: list[tuple[str, Any]], what: str) -> list[ArraySpec]:
    if not named:
        raise ValueError(
            f"check_grads: the {what} hold no floating-point value, so there is nothing to check"
        )
    elements = sum(math.prod(np.shape(leaf)) for _, leaf in named)
    if elements > MAX_ELEMENTS or len(named) > MAX_ARRAYS:
        raise ValueError(
            f"check_grads: the {what} have {elements:,} elements in {len(named):,} arrays, over "
            f"the limit of {MAX_ELEMENTS:,} elements or {MAX_ARRAYS:,} arrays; check a smaller case"
        )
    types = [(name, jax.typeof(leaf)) for name, leaf in named]
    return [ArraySpec(name, t.shape, np.dtype(t.dtype), t.weak_type) for name, t in types]


def _held(leaf: Any, floor: np.dtype | None) -> Any:
    if floor is None or not hasattr(leaf, "dtype"):
        return leaf
    if is_inexact(leaf):
        return leaf.astype(widen(np.dtype(leaf.dtype), floor))
    # A copy, because JAX would reuse the 32-bit form that it made of this very array.
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf


def _committed_device(leaves: Sequence[Any]) -> Any:
    committed = [x for x in leaves if isinstance(x, jax.Array) and x.committed]
    devices = {device for x in committed for device in x.devices()}
    return devices.pop() if len(devices) == 1 else None
