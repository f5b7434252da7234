"""max and min, whose ties share the gradient evenly."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from grads._core.kernel import BatchDims, Kernel, Target, batch_first
from grads._core.precision import widen
from grads._kernels import select


@dataclass(frozen=True)
class Reduction(Kernel):
    """A kernel that reduces over `axes` and keeps them with size 1, in arguments and results."""

    axes: tuple[int, ...]

    def batch(self, args: Sequence[Array], dims: BatchDims) -> tuple[Sequence[Array], BatchDims]:
        results = replace(self, axes=tuple(a + 1 for a in self.axes))(*batch_first(args, dims)[1])
        return results, (0,) * len(results)


@dataclass(frozen=True)
class _Extreme(Reduction):
    largest: bool

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        return [select.run("extreme", target, args[0], self.axes, self.largest)]


@dataclass(frozen=True)
class _CountTies(Reduction):
    """How many entries equal the extreme; NaN if that is NaN, so that its derivative is too."""

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        x, extreme = args
        count = select.run("count_ties", target, x, self.axes, extreme)
        return [jnp.where(jnp.isnan(extreme), extreme, count)]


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
