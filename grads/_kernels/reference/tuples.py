"""Tuples of positions as positions on one axis."""

import jax.numpy as jnp
from jax import Array

from grads._core.points import as_positions
from grads._core.tuples import Grid


def ravel(grid: Grid, tuples: Array) -> Array:
    """The row-major position of each tuple on the last axis; -1 for one outside the grid."""
    flat = jnp.zeros_like(tuples[..., 0], "int32")
    for axis, size in enumerate(grid.sizes):
        position = as_positions(tuples[..., axis], size, grid.wraps)
        is_inside = (flat >= 0) & (position >= 0) & (position < size)
        flat = jnp.where(is_inside, flat * size + position, -1)
    return flat
