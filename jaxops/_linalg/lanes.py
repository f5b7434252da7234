"""Building blocks that XLA's CPU back end turns into vector code along a trailing batch axis."""

from collections.abc import Callable
from functools import reduce
from typing import TypeVar

import jax.numpy as jnp
from jax import Array, lax

State = TypeVar("State")

# A reduction or gather over a leading axis is several times slower than a chain of operations.
_LONGEST_CHAIN = 32


def settled(x: Array) -> Array:
    """`x`, computed once and stored, where XLA would recompute it inside each of its users.

    That is slow, and the copies may round differently, which elimination cannot bear.
    JAX 0.10 drops barriers before it fuses, but it never duplicates a division. This one is by 1.
    """
    if jnp.iscomplexobj(x):
        return lax.complex(settled(x.real), settled(x.imag))
    one = jnp.ones((), x.dtype)
    return lax.optimization_barrier(x / jnp.where(lax.ne(x, x), lax.optimization_barrier(one), one))


def total(x: Array, axis: int = 0) -> Array:
    if not _is_short(x, axis):
        return x.sum(axis, dtype=x.dtype)
    return reduce(lax.add, _slices(x, axis))


def largest(x: Array, axis: int = 0) -> Array:
    """For choosing a scale, not for finding NaN: in JAX 0.10, XLA's `max` can skip it."""
    return reduce(lax.max, _slices(x, axis)) if _is_short(x, axis) else x.max(axis)


def over_matrix(reduction: Callable[[Array, int], Array], a: Array) -> Array:
    """`total` or `largest` over the last two axes."""
    return reduction(reduction(a, -2), -1)


def frobenius(a: Array) -> Array:
    """The Frobenius norm, for entries whose squares are in range."""
    return jnp.sqrt(over_matrix(total, (a.conj() * a).real))


def first_largest(sizes: Array, default: Array | int = 0) -> Array:
    """The position of the largest entry along the first axis, as a float; `default` among NaNs."""
    best = jnp.full_like(sizes[:1], -1)
    choice = jnp.zeros_like(best) + jnp.asarray(default, best.dtype)
    if not _is_short(sizes):
        # A negative size rules an entry out, even if `max` skips all the others as NaN.
        is_best = (sizes == sizes.max(0, keepdims=True)) & (sizes >= 0)
        first = jnp.where(is_best, positions(sizes), len(sizes)).min(0, keepdims=True)
        return settled(jnp.where(first < len(sizes), first.astype(best.dtype), choice))
    for index in range(len(sizes)):
        size = lax.slice_in_dim(sizes, index, index + 1)
        choice = lax.select(lax.gt(size, best), lax.full_like(choice, index), choice)
        best = lax.max(size, best)
    # Were it recomputed, rounding could settle a near tie differently for different users.
    return settled(choice)


def pick(x: Array, choice: Array) -> Array:
    """The rows of each matrix that the floats in `choice` name."""
    if not _is_short(x):
        return settled(jnp.take_along_axis(x, choice.astype(jnp.int32), 0, "promise_in_bounds"))
    chosen, wanted = jnp.broadcast_arrays(x[:1], choice)
    for index in range(1, len(x)):
        row = lax.broadcast_in_dim(
            lax.slice_in_dim(x, index, index + 1), chosen.shape, range(x.ndim)
        )
        chosen = lax.select(lax.eq(wanted, lax.full_like(wanted, index)), row, chosen)
    return settled(chosen)


def repeat(count: int, step: Callable[[Array, State], State], start: State) -> State:
    """`lax.fori_loop` from 0 with an int32 counter."""
    return lax.fori_loop(jnp.int32(0), jnp.int32(count), step, start)


def _is_short(x: Array, axis: int = 0) -> bool:
    return isinstance(x.shape[axis], int) and x.shape[axis] <= _LONGEST_CHAIN


def _slices(x: Array, axis: int) -> list[Array]:
    return [lax.index_in_dim(x, i, axis % x.ndim, keepdims=False) for i in range(x.shape[axis])]


def positions(x: Array, axis: int = 0) -> Array:
    """Each entry's index along `axis`."""
    return lax.broadcasted_iota(jnp.int32, x.shape, axis % x.ndim)


def identity_like(a: Array, row_axis: int = -2) -> Array:
    return jnp.where(positions(a, row_axis) == positions(a, row_axis + 1), 1, jnp.zeros_like(a))
