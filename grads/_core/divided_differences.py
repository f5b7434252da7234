"""Divided differences of any smooth function, accurate where the points meet or nearly do."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

_NODE = (1 - 5**-0.5) / 2  # of Lobatto's rule with four points, on [0, 1]


def divided_difference(f: Callable[[Array], Array], radius: Array, *points: Array) -> Array:
    """f[x₀, ..., xₘ] at real scalars, which were found to within a few roundings of `radius`."""
    if len(points) == 1:
        return f(*points)
    first, *middle, last = points
    for k, x in enumerate(middle):  # the quotient is best taken over the widest gap
        first, last = _ordered(first, last)
        first, x = _ordered(first, x)
        middle[k], last = _ordered(x, last)
    return _mean_slope(lambda x: divided_difference(f, radius, x, *middle), radius, first, last)


def _ordered(x: Array, y: Array) -> tuple[Array, Array]:
    return jnp.where(x <= y, x, y), jnp.where(x <= y, y, x)


def _mean_slope(f: Callable[[Array], Array], radius: Array, x: Array, y: Array) -> Array:
    """(f(y) - f(x)) / (y - x), or a quadrature of f' wherever rounding explains their difference.

    So the result is never much worse than the quotient, and keeps its digits where that cancels.
    """
    gap, eps = y - x, float(jnp.finfo(x.dtype).eps)
    at = jax.jit(partial(_value_and_slope, f))  # traced once
    (fx, dx), (fy, dy) = at(x), at(y)
    trapezoid, inner = dx / 2 + dy / 2, at(x + _NODE * gap)[1] / 2 + at(y - _NODE * gap)[1] / 2
    slope = inner + (trapezoid - inner) / 6
    noise = 4 * eps * (abs(fx) + abs(fy) + abs(x * dx) + abs(y * dy))
    # An f such as log(1 + x) may round far more than its size suggests.
    is_straight = abs(trapezoid - inner) < eps**0.5 * abs(slope)
    noise += jnp.where(is_straight, 256 * eps * radius * abs(slope), 0)
    is_explained = jnp.isfinite(slope) & (abs(fy - fx - slope * gap) <= noise)
    return jnp.where(is_explained | (gap == 0), slope, (fy - fx) / jnp.where(gap == 0, 1, gap))


def _value_and_slope(f: Callable[[Array], Array], x: Array) -> tuple[Array, Array]:
    return jax.jvp(f, (x,), (jnp.ones_like(x),))
