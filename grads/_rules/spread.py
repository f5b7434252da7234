"""Variance and standard deviation that neither overflow nor underflow on the way."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from grads._core.kernel import Target
from grads._kernels import select
from grads._kernels.reference.reductions import Axes, Moments, real_inner
from grads._rules.extremes import Reduction


@dataclass(frozen=True)
class _Measure(Reduction):
    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        return select.run("moments", target, args[0], self.axes)


def variance(x: Array, axes: Axes, freedom: float) -> Array:
    """The sum of squared deviations over `axes`, which are kept, divided by `freedom`."""
    return _variance(axes, freedom, x, Moments(*_Measure(axes)(lax.stop_gradient(x))))


def deviation(x: Array, axes: Axes, freedom: float) -> Array:
    """The square root of `variance`. Its gradient at constant input is 0."""
    moments = Moments(*_Measure(axes)(lax.stop_gradient(x)))
    value = jnp.sqrt(moments.squares / freedom) / moments.scale
    return _norm(axes, x, moments, value, jnp.full_like(value, 1 / math.sqrt(freedom)))


# Each rule below treats the moments as constants and gives the whole derivative through x.
# With y the scaled deviations: dy = scale (dx - mean dx), and y sums to zero.
@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _deviations(axes: Axes, x: Array, moments: Moments) -> Array:
    return x * moments.scale.astype(x.dtype) - moments.first - moments.offset


@_deviations.defjvp
def _deviations_jvp(axes: Axes, primals: Any, tangents: Any) -> Any:
    x_dot, scale = tangents[0], primals[1].scale.astype(tangents[0].dtype)
    return _deviations(axes, *primals), (x_dot - x_dot.mean(axes, keepdims=True)) * scale


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _variance(axes: Axes, freedom: float, x: Array, moments: Moments) -> Array:
    # The barrier keeps XLA from multiplying the two scales together, which could overflow.
    return lax.optimization_barrier(moments.squares / freedom / moments.scale) / moments.scale


# d var = 2 <y, dx> / (freedom scale)
@_variance.defjvp
def _variance_jvp(axes: Axes, freedom: float, primals: Any, tangents: Any) -> Any:
    x, moments = primals
    slope = _deviations(axes, x, moments) * (2 / freedom) / moments.scale.astype(x.dtype)
    return _variance(axes, freedom, *primals), real_inner(slope, tangents[0], axes)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _norm(axes: Axes, x: Array, moments: Moments, value: Array, gain: Array) -> Array:
    """`value`, which is `gain` times the length of the unscaled deviations."""
    return value


# d value = gain <y / |y|, dx>, and |y| is itself such a value, with the scale as its gain.
@_norm.defjvp
def _norm_jvp(axes: Axes, primals: Any, tangents: Any) -> Any:
    x, moments, _, gain = primals
    constant = moments.squares == 0
    length = _norm(
        axes, x, moments, jnp.sqrt(jnp.where(constant, 1, moments.squares)), moments.scale
    )
    weight = jnp.where(constant, 0, gain / length).astype(x.dtype)
    return _norm(axes, *primals), real_inner(
        _deviations(axes, x, moments) * weight, tangents[0], axes
    )
