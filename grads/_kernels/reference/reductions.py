"""Reductions over `axes`, which are kept with size 1."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from grads._core.powers_of_two import magnitude, unit_factor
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
