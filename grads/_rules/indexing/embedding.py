"""The options of an embedding that change its rows or their gradient."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from grads._core.powers_of_two import magnitude, times_real, unit_factor
from grads._core.precision import widen

NORM_MARGIN = 1e-7  # as in Paddle and PyTorch


@jax.custom_jvp
def with_divided_gradient(x: Array, divisor: Array) -> Array:
    """`x`, whose derivative is by definition 1 / `divisor`, which is an integer."""
    return x


@with_divided_gradient.defjvp
def _divide_tangent(primals: Any, tangents: Any) -> tuple[Array, Array]:
    x, divisor = primals
    return with_divided_gradient(x, divisor), tangents[0] / divisor.astype(x.dtype)


def with_capped_norm(rows: Array, max_norm: float, p: float) -> Array:
    """`rows`, with each whose p-norm on the last axis exceeds `max_norm` scaled down to it."""
    wide = widen(rows)
    peak = magnitude(lax.stop_gradient(wide)).max(-1, keepdims=True, initial=0)
    factor = unit_factor(peak)  # or the norm could overflow
    scaled = times_real(wide, factor)
    norm = _norm(jnp.where(peak == 0, jnp.ones_like(scaled), scaled), p)
    capped = times_real(scaled, max_norm / (norm + NORM_MARGIN * factor))
    is_long = (peak != 0) & (norm > max_norm * factor)
    return jnp.where(is_long, capped, wide).astype(rows.dtype)


def _norm(rows: Array, p: float) -> Array:
    """Of rows that are not all zero. An entry of 0 gets a gradient of 0 for every p."""
    is_zero = rows == 0
    sizes = abs(jnp.where(is_zero, jnp.ones_like(rows), rows))
    largest = jnp.where(is_zero, 0, sizes).max(-1, keepdims=True, initial=0)
    if p == math.inf:
        return largest
    largest = lax.stop_gradient(largest)
    powers = jnp.where(is_zero, 0, jnp.where(is_zero, 1, sizes / largest) ** p)
    return largest * powers.sum(-1, keepdims=True) ** (1 / p)
