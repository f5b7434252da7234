"""Variance and standard deviation that neither overflow nor underflow on the way."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from grads.extremes import Reduction
from grads.kernel import Target

Axes = tuple[int, ...]

# The mean's rounding error matters once the mean is this many standard deviations from zero.
MAX_PLAIN_OFFSET = 128


class _Moments(NamedTuple):
    """`x * scale` has the mean `first + offset`; `squares` sums its squared deviations."""

    scale: Array
    first: Array
    offset: Array
    squares: Array


@dataclass(frozen=True)
class _Measure(Reduction):
    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        (x,) = args
        if not target.tuned:
            return self._with_care(x)
        # Two plain passes do for most data, and their result shows where they did not.
        mean = x.mean(self.axes, keepdims=True)
        squares = _squares(x - mean, self.axes)
        limits, count = jnp.finfo(x.dtype), math.prod(x.shape[axis] for axis in self.axes)
        least = jnp.maximum(count * abs(mean / MAX_PLAIN_OFFSET) ** 2, limits.tiny / limits.eps**2)
        safe = (squares > least) & (squares < limits.max)
        plain = _Moments(jnp.ones_like(squares), mean, jnp.zeros_like(mean), squares)
        return lax.cond(safe.all(), lambda: plain, lambda: self._with_care(x))

    def _scale(self, x: Array) -> Array:
        """A power of two that brings the largest entry near 1."""
        sizes = jnp.maximum(abs(x.real), abs(x.imag)) if x.dtype.kind == "c" else abs(x)
        limits = jnp.finfo(x.dtype)
        # This max may skip a NaN, which reaches the result through the sums all the same.
        largest = jnp.clip(sizes.max(self.axes, keepdims=True), limits.tiny, 1 / limits.tiny)
        return 1 / lax.reduce_precision(largest, limits.nexp, 0)

    def _with_care(self, x: Array) -> _Moments:
        scale = self._scale(x)
        scaled = x * scale.astype(x.dtype)
        # Measuring from the first entry makes constant input exactly zero.
        first = scaled[tuple(slice(1 if a in self.axes else None) for a in range(x.ndim))]
        offset = (scaled - first).mean(self.axes, keepdims=True)
        return _Moments(scale, first, offset, _squares(scaled - first - offset, self.axes))


def _squares(x: Array, axes: Axes) -> Array:
    return _inner(x, x, axes)


def _inner(a: Array, b: Array, axes: Axes) -> Array:
    return (a.conj() * b).real.sum(axes, keepdims=True)


def variance(x: Array, axes: Axes, freedom: float) -> Array:
    """The sum of squared deviations over `axes`, which are kept, divided by `freedom`."""
    return _variance(axes, freedom, x, _Moments(*_Measure(axes)(lax.stop_gradient(x))))


def deviation(x: Array, axes: Axes, freedom: float) -> Array:
    """The square root of `variance`. Its gradient at constant input is 0."""
    moments = _Moments(*_Measure(axes)(lax.stop_gradient(x)))
    value = jnp.sqrt(moments.squares / freedom) / moments.scale
    return _norm(axes, x, moments, value, jnp.full_like(value, 1 / math.sqrt(freedom)))


# Each rule below treats the moments as constants and gives the whole derivative through x.
# With y the scaled deviations: dy = scale (dx - mean dx), and y sums to zero.
@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _deviations(axes: Axes, x: Array, moments: _Moments) -> Array:
    return x * moments.scale.astype(x.dtype) - moments.first - moments.offset


@_deviations.defjvp
def _deviations_jvp(axes: Axes, primals: Any, tangents: Any) -> Any:
    x_dot, scale = tangents[0], primals[1].scale.astype(tangents[0].dtype)
    return _deviations(axes, *primals), (x_dot - x_dot.mean(axes, keepdims=True)) * scale


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _variance(axes: Axes, freedom: float, x: Array, moments: _Moments) -> Array:
    # The barrier keeps XLA from multiplying the two scales together, which could overflow.
    return lax.optimization_barrier(moments.squares / freedom / moments.scale) / moments.scale


# d var = 2 <y, dx> / (freedom scale)
@_variance.defjvp
def _variance_jvp(axes: Axes, freedom: float, primals: Any, tangents: Any) -> Any:
    x, moments = primals
    slope = _deviations(axes, x, moments) * (2 / freedom) / moments.scale.astype(x.dtype)
    return _variance(axes, freedom, *primals), _inner(slope, tangents[0], axes)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _norm(axes: Axes, x: Array, moments: _Moments, value: Array, gain: Array) -> Array:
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
    return _norm(axes, *primals), _inner(_deviations(axes, x, moments) * weight, tangents[0], axes)
