"""Sums over a short axis."""

import operator
from functools import reduce

import jax.numpy as jnp
from jax import Array

from grads._core.precision import widen
from grads._kernels.reference.repeat import grouped


def sum_copies(copies: Array, times: int, axis: int) -> Array:
    """XLA's CPU reductions are slow over a short axis; adding slices is not."""
    slices = jnp.unstack(grouped(widen(copies), times, axis), axis=axis + 1)
    return reduce(operator.add, slices).astype(copies.dtype)
