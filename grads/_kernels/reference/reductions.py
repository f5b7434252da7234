"""Reductions over `axes`, which are kept with size 1."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from grads._core.powers_of_two import magnitude, times_real, unit_factor
from grads._core.precision import widen

Axes = tuple[int, ...]


def extreme(x: Array, axes: Axes, largest: bool) -> Array:
    """The largest or smallest of floats, with NaN even where XLA's own would skip it."""
    # Squares add up to NaN only if one is NaN. `isnan(x).any()` would store a mask.
    squares = jnp.square(widen(x)).sum(axes, keepdims=True)
    return jnp.where(jnp.isnan(squares), jnp.nan, native_extreme(x, axes, largest))


def native_extreme(x: Array, axes: Axes, largest: bool) -> Array:
    return (jnp.max if largest else jnp.min)(x, axes, keepdims=True)


def count_ties(x: Array, axes: Axes, extreme: Array) -> Array:
    return (x == extreme).astype(x.dtype).sum(axes, keepdims=True)


class Moments(NamedTuple):
    """`x * scale` has the mean `first + offset`; `squares` sums its squared deviations."""

    scale: Array
    first: Array
    offset: Array
    squares: Array


def moments(x: Array, axes: Axes) -> Moments:
    # This max may skip a NaN, which reaches the result through the sums all the same.
    scale = unit_factor(magnitude(x).max(axes, keepdims=True))
    scaled = x * scale.astype(x.dtype)
    # Measuring from the first entry makes constant input exactly zero.
    first = scaled[tuple(slice(1 if a in axes else None) for a in range(x.ndim))]
    offset = (scaled - first).mean(axes, keepdims=True)
    deviations = scaled - first - offset
    return Moments(scale, first, offset, real_inner(deviations, deviations, axes))


def real_inner(a: Array, b: Array, axes: Axes) -> Array:
    return (a.conj() * b).real.sum(axes, keepdims=True)


def scaled_norm(x: Array, axes: Axes, p: float) -> tuple[Array, Array]:
    """The p-norm of x times a power of two that brings it near 1, and that power."""
    if p == 0:
        count = (x != 0).astype(x.real.dtype).sum(axes, keepdims=True)
        return count, jnp.ones_like(count)
    scale = unit_factor(native_extreme(magnitude(x), axes, p > 0))
    # Were x a constant, XLA would square it and the scale apart.
    scaled = times_real(lax.optimization_barrier(x), scale)
    if p == 2:
        return jnp.sqrt((scaled.real**2 + scaled.imag**2).sum(axes, keepdims=True)), scale
    if p == 1:
        return abs(scaled).sum(axes, keepdims=True), scale
    peak = extreme(abs(scaled), axes, p > 0)
    if math.isinf(p):
        return peak, scale
    is_plain = (peak > 0) & (peak < jnp.inf)
    powers = (abs(scaled) / jnp.where(is_plain, peak, 1)) ** p
    return jnp.where(is_plain, peak * powers.sum(axes, keepdims=True) ** (1 / p), peak), scale
