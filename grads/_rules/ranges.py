"""The points of `linspace`, and the length of `arange`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import ShapedArray

from grads._core.integers import INT32_MAX
from grads._core.kernel import Kernel, Target
from grads._core.packing import rounded, unpacked
from grads._core.precision import widened_dtype
from grads._kernels import select


@dataclass(frozen=True)
class _Spaced(Kernel):
    """`count` points between two ends. For floats, each end is a real scalar or `packed`."""

    count: int
    dtype: np.dtype

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        if self.dtype.kind in "iu":
            return [select.run("spaced_integers", target, *args, self.count)]
        dtype, turn, gaps = widened_dtype(self.dtype), lax.iota("int32", self.count), self.count - 1
        start, stop = (rounded(end, dtype) for end in args)
        wide = np.dtype("float64") if any(end.dtype.itemsize == 8 for end in args) else dtype
        points = select.run("spaced_floats", target, args, turn, max(gaps, 1), wide)
        points = jnp.where(turn == 0, start, jnp.where(turn == gaps, stop, points))
        return [points.astype(self.dtype)]

    def result_types(self, *types: ShapedArray) -> Sequence[Any]:
        blank = partial(jnp.zeros_like, dtype=self.dtype, shape=(self.count,))
        return jax.make_jaxpr(blank)(types[0]).out_avals  # spares a trace of the arithmetic


def interpolate_integers(count: int, start: Array, stop: Array) -> Array:
    """`count` points in the dtype of the ends."""
    return _Spaced(count, start.dtype)(start, stop)[0]


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def interpolate(count: int, dtype: np.dtype, start: Array, stop: Array) -> Array:
    return _Spaced(count, dtype)(start, stop)[0]


@interpolate.defjvp
def _interpolate_jvp(count: int, dtype: np.dtype, primals: Any, tangents: Any) -> Any:
    points = interpolate(count, dtype, *primals)
    wide, gaps = widened_dtype(dtype), max(count - 1, 1)
    turn = lax.iota(wide, count)
    moved = jnp.zeros(count, wide)
    for tangent, weight in zip(tangents, ((gaps - turn) / gaps, turn / gaps), strict=True):
        if tangent.dtype != jax.dtypes.float0 and tangent.ndim == 0:  # a packed end is constant
            moved += tangent.astype(wide) * weight
    return points, moved.astype(dtype)


def float_length(start: Any, end: Any, step: Any) -> Any:
    return (end / 2 - start / 2) / step * 2  # halving is exact and avoids overflow


@dataclass(frozen=True)
class TracedLength(Kernel):
    """The length of a range of floats, from real scalars or `packed` numbers."""

    dtype: np.dtype

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        args = lax.optimization_barrier(args)  # XLA would divide by a constant inexactly
        steps = float_length(*(rounded(number, self.dtype) for number in args))
        with jax.enable_x64(True):  # for this kernel's own arithmetic only
            start, end, step = (unpacked(number, "float64", 0.5) for number in args)
            span = sum(last - first for first, last in zip_longest(start, end, fillvalue=0.0))
            length, exact = (
                jnp.where(n < INT32_MAX, jnp.maximum(jnp.ceil(n), 0).astype("int32"), INT32_MAX)
                for n in (steps, span / sum(step))
            )
        return [jnp.where(abs(length - exact) > 1, exact, length)]
