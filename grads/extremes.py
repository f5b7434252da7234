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
class _CountTies(Reduction):
    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        x, extreme = args
        along_rows = self.axes == tuple(range(x.ndim - len(self.axes), x.ndim))
        length = math.prod(x.shape[axis] for axis in self.axes)
        if not (target.tuned and along_rows and MIN_VECTOR_ROW <= length < 2**31):
            return [(x == extreme).astype(x.dtype).sum(self.axes, keepdims=True)]
        # With two operands XLA fuses the comparisons into the reduction; with one it stores them.
        at_most, at_least = lax.reduce(
            ((x <= extreme).astype("int32"), (x >= extreme).astype("int32")),
            (np.int32(0), np.int32(0)),
            lambda a, b: (a[0] + b[0], a[1] + b[1]),
            self.axes,
        )
        return [jnp.minimum(at_most, at_least).astype(x.dtype).reshape(extreme.shape)]


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def extreme(largest: bool, axes: tuple[int, ...], x: Array) -> Array:
    """The largest or smallest of floats over `axes`, which are kept."""
    return (jnp.max if largest else jnp.min)(x, axes, keepdims=True)


@extreme.defjvp
def _extreme_jvp(largest: bool, axes: tuple[int, ...], primals: Any, tangents: Any) -> Any:
    result = extreme(largest, axes, *primals)
    x, peak = lax.stop_gradient((widen(primals[0]), widen(result)))
    (ties,) = _CountTies(axes)(x, peak)
    # A NaN extreme beats nothing and ties with nothing, so its whole derivative is NaN.
    beaten = x < peak if largest else x > peak
    moved = jnp.where(beaten, 0, widen(tangents[0])).sum(axes, keepdims=True)
    return result, (moved / jnp.where(ties == 0, jnp.nan, ties)).astype(result.dtype)
