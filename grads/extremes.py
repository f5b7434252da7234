"""max and min, whose ties share the gradient evenly."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from grads.kernel import BatchDims, Kernel, Target
from grads.precision import widen
from grads.xla_traits import REDUCE_DROPS_NAN

# A variadic reduce is vectorised only along rows, and only pays on rows of some length.
MIN_VECTOR_ROW = 32


@dataclass(frozen=True)
class Reduction(Kernel):
    """A kernel that reduces over `axes` and keeps them with size 1, in arguments and results."""

    axes: tuple[int, ...]

    def batch(self, args: Sequence[Array], dims: BatchDims) -> tuple[Sequence[Array], BatchDims]:
        pairs = zip(args, dims, strict=True)
        leading = [x[None] if dim is None else jnp.moveaxis(x, dim, 0) for x, dim in pairs]
        results = replace(self, axes=tuple(axis + 1 for axis in self.axes))(*leading)
        return results, (0,) * len(results)


@dataclass(frozen=True)
class _Extreme(Reduction):
    largest: bool

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        (x,) = args
        result = (jnp.max if self.largest else jnp.min)(x, self.axes, keepdims=True)
        # A max or min across devices skips NaN in every release.
        if target.partitioned or (target.cpu and REDUCE_DROPS_NAN):
            # Squares add up to NaN only if one is NaN. `isnan(x).any()` would store a mask.
            squares = jnp.square(widen(x)).sum(self.axes, keepdims=True)
            result = jnp.where(jnp.isnan(squares), jnp.nan, result)
        return [result]


@dataclass(frozen=True)
class _CountTies(Reduction):
    """How many entries equal the extreme; NaN if that is NaN, so that its derivative is too."""

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        x, extreme = args
        return [jnp.where(jnp.isnan(extreme), extreme, self._count(target, x, extreme))]

    def _count(self, target: Target, x: Array, extreme: Array) -> Array:
        along_rows = self.axes == tuple(range(x.ndim - len(self.axes), x.ndim))
        length = math.prod(x.shape[axis] for axis in self.axes)
        if not (target.tuned and along_rows and MIN_VECTOR_ROW <= length < 2**31):
            return (x == extreme).astype(x.dtype).sum(self.axes, keepdims=True)
        # With two operands XLA fuses the comparisons into the reduction; with one it stores them.
        at_most, at_least = lax.reduce(
            ((x <= extreme).astype("int32"), (x >= extreme).astype("int32")),
            (np.int32(0), np.int32(0)),
            lambda a, b: (a[0] + b[0], a[1] + b[1]),
            self.axes,
        )
        return jnp.minimum(at_most, at_least).astype(x.dtype).reshape(extreme.shape)


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def extreme(largest: bool, axes: tuple[int, ...], x: Array) -> Array:
    """The largest or smallest of floats over `axes`, which are kept."""
    return _Extreme(axes, largest)(x)[0]


@extreme.defjvp
def _extreme_jvp(largest: bool, axes: tuple[int, ...], primals: Any, tangents: Any) -> Any:
    result = extreme(largest, axes, *primals)
    x, peak = lax.stop_gradient((widen(primals[0]), widen(result)))
    (ties,) = _CountTies(axes)(x, peak)
    beaten = x < peak if largest else x > peak
    moved = jnp.where(beaten, 0, widen(tangents[0])).sum(axes, keepdims=True)
    return result, (moved / ties).astype(result.dtype)
