"""Running totals, and sums over a short axis."""

import operator
from functools import reduce

import jax.numpy as jnp
from jax import Array, lax

from grads._core.integers import saturating_add
from grads._core.precision import widen
from grads._kernels.reference.repeat import grouped

_UNROLL = 4


def running_total(counts: Array) -> Array:
    rows = counts.reshape(-1, counts.shape[-1])
    totals = _along_row(rows[0]) if len(rows) == 1 else lax.map(_along_row, rows)
    return totals.reshape(counts.shape)


def _along_row(row: Array) -> Array:
    """XLA compiles so small a loop into one tight kernel, several times faster than its cumsum."""

    def add(total: Array, count: Array) -> tuple[Array, Array]:
        total = saturating_add(total, count.astype("uint32"))
        return total, total.astype("int32")

    return lax.scan(add, jnp.zeros_like(row[0], "uint32"), row, unroll=_UNROLL)[1]


def sum_copies(copies: Array, times: int, axis: int) -> Array:
    """XLA's CPU reductions are slow over a short axis; adding slices is not."""
    slices = jnp.unstack(grouped(widen(copies), times, axis), axis=axis + 1)
    return reduce(operator.add, slices).astype(copies.dtype)
