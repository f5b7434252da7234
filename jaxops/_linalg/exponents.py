"""Scaling of rows and columns for elimination."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from grads._core.powers_of_two import exponent_of, magnitude, power_of_two, times_real, unit_factor
from jaxops._linalg.lanes import largest, over_matrix, settled


def multipliers(column: Array, pivot: Array) -> Array:
    """column / pivot, for a pivot that is the largest entry.

    XLA multiplies by the reciprocal, yet equal rows must cancel exactly. Under a zero pivot all
    entries are zero, and a multiplier of 1 there does no harm.
    """
    return settled(jnp.where(column == pivot, 1, column / pivot))


def row_lift(row_sizes: Array) -> Array:
    """For each row of a matrix, the exponent that raises it to a safe size; 0 for most rows.

    XLA flushes subnormal numbers to zero, so without it the multiplier that eliminates a row of
    1e-20 against a row of 1e20 would be lost in float32.
    """
    return jnp.maximum(jnp.finfo(row_sizes.dtype).minexp // 8 - exponent_of(row_sizes), 0)


def column_drop(column_sizes: Array) -> Array:
    """For each column, the exponent that lowers it to a safe size; 0 for most columns.

    Entries grow during elimination, and the reciprocal of a huge pivot would be flushed to zero.
    Scaling a column changes neither the choice of pivots nor any rounding.
    """
    info = jnp.finfo(column_sizes.dtype)
    return jnp.minimum(info.maxexp - info.nmant - 4 - exponent_of(column_sizes), 0)


def with_headroom(solve: Callable[[Array], Array], b: Array, row_axis: int) -> Array:
    """`solve(b)`, with huge columns of b lowered meanwhile so that no partial sum overflows."""
    drop = jnp.expand_dims(column_drop(largest(magnitude(b), row_axis)), row_axis)
    scale = settled(power_of_two(drop, b.dtype))
    return times_real(solve(times_real(b, scale)), 1 / scale)


def unit_scale(a: Array) -> Array:
    """The power of two that brings each matrix's largest entry near 1, as (*batch, 1, 1)."""
    size = over_matrix(largest, magnitude(lax.stop_gradient(a)))
    return unit_factor(size)[..., None, None]
