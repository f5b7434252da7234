"""Building blocks for batches of matrices, and their scaling."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from grads._core.powers_of_two import exponent_of, magnitude, power_of_two, times_real, unit_factor
from grads._kernels.reference.dispatch import Dispatch

State = TypeVar("State")

# A reduction over a short axis is written as a chain of operations, which fuses and vectorises.
_LONGEST_CHAIN = 32


def matmul(transposed: Sequence[bool], *factors: Array) -> Array:
    def product(a: Array, b: Array) -> Array:  # an outer product fuses, which a dot does not
        return a * b if a.shape[-1] == 1 else jnp.matmul(a, b, precision=lax.Precision.HIGHEST)

    return reduce(product, [x.mT if t else x for x, t in zip(factors, transposed, strict=True)])


def library_call(run: Dispatch, routine: str, function: Callable[..., Any], *args: Array) -> Any:
    """Apply `function`, which calls `routine` of the platform's library, such as LAPACK."""
    return function(*args)


def adjoint(a: Array) -> Array:
    return a.mT.conj()


def hermitian(a: Array) -> Array:
    """The Hermitian matrix that has the lower triangle of `a`."""
    below = iota_like(a, -2) - iota_like(a, -1)
    return jnp.where(below < 0, adjoint(a), jnp.where(below == 0, a.real, a))


def is_nonzero(rank: int, x: Array) -> Array:
    """For each array of this rank in a batch, 1 unless it is all zeros."""
    return (x != 0).any(range(x.ndim - rank, x.ndim)).astype(jnp.float32)


def clear_unused(uses: Array, x: Array) -> Array:
    return jnp.where(jnp.expand_dims(uses, range(uses.ndim, x.ndim)) == 0, 0, x)


def shared_as_columns(solve: Callable[..., Array], a: Array, b: Array, *factors: Array) -> Array:
    """`solve`, with the batch axes along which only b varies as more columns."""
    shared = [axis for axis in range(a.ndim - 2) if a.shape[axis] != b.shape[axis]]
    last = range(-len(shared), 0)
    columns = jnp.moveaxis(b, shared, last)
    a, *squeezed = (x.squeeze(shared) for x in (a, *factors))
    x = solve(a, lax.collapse(columns, a.ndim - 1), *squeezed)
    return jnp.moveaxis(x.reshape(columns.shape), last, shared)


def is_within(size: int, a: Array) -> bool:
    """Whether the matrices are known to have at most `size` rows and columns."""
    return all(not jax.export.is_symbolic_dim(n) and n <= size for n in a.shape[-2:])


def materialize(x: Array) -> Array:
    """`x`, computed once and stored, where XLA would recompute it inside each of its users.

    That is slow, and the copies may round differently, which elimination cannot bear.
    JAX 0.10 drops barriers before it fuses, but it never duplicates a division. This one is by 1.
    """
    if jnp.iscomplexobj(x):
        return lax.complex(materialize(x.real), materialize(x.imag))
    one = jnp.ones((), x.dtype)
    return lax.optimization_barrier(x / jnp.where(lax.ne(x, x), lax.optimization_barrier(one), one))


def sum_along(x: Array, axis: int = 0) -> Array:
    return reduce(lax.add, _slices(x, axis)) if is_short(x, axis) else x.sum(axis, dtype=x.dtype)


def max_along(x: Array, axis: int = 0) -> Array:
    """For choosing a scale, not for finding NaN: in JAX 0.10, XLA's `max` can skip it."""
    return reduce(lax.max, _slices(x, axis)) if is_short(x, axis) else x.max(axis)


def over_matrix(reduction: Callable[[Array, int], Array], a: Array) -> Array:
    """`sum_along` or `max_along` over the last two axes."""
    return reduction(reduction(a, -2), -1)


def frobenius(a: Array) -> Array:
    """The Frobenius norm, for entries whose squares are in range."""
    return jnp.sqrt(over_matrix(sum_along, (a.conj() * a).real))


def int32_loop(
    count: int, step: Callable[[Array, State], State], start: State, unroll: bool = False
) -> State:
    """`lax.fori_loop` from 0 with an int32 counter."""
    return lax.fori_loop(np.int32(0), np.int32(count), step, start, unroll=unroll)


def is_short(x: Array, axis: int = 0) -> bool:
    return isinstance(x.shape[axis], int) and x.shape[axis] <= _LONGEST_CHAIN


def _slices(x: Array, axis: int) -> list[Array]:
    return [lax.index_in_dim(x, i, axis % x.ndim, keepdims=False) for i in range(x.shape[axis])]


def iota_like(x: Array, axis: int = 0) -> Array:
    """Each entry's index along `axis`."""
    return lax.broadcasted_iota(jnp.int32, x.shape, axis % x.ndim)


def identity_like(a: Array, row_axis: int = -2) -> Array:
    return jnp.where(iota_like(a, row_axis) == iota_like(a, row_axis + 1), 1, jnp.zeros_like(a))


def multipliers(column: Array, pivot: Array) -> Array:
    """column / pivot, for a pivot that is the largest entry.

    XLA multiplies by the reciprocal, yet equal rows must cancel exactly. Under a zero pivot all
    entries are zero, and a multiplier of 1 there does no harm.
    """
    return materialize(jnp.where(column == pivot, 1, column / pivot))


def row_exponents(row_sizes: Array) -> Array:
    """For each row of a matrix, the exponent that raises it to a safe size; 0 for most rows.

    XLA flushes subnormal numbers to zero, so without it the multiplier that eliminates a row of
    1e-20 against a row of 1e20 would be lost in float32.
    """
    return jnp.maximum(jnp.finfo(row_sizes.dtype).minexp // 8 - exponent_of(row_sizes), 0)


def column_exponents(column_sizes: Array) -> Array:
    """For each column, the exponent that lowers it to a safe size; 0 for most columns.

    Entries grow during elimination, and the reciprocal of a huge pivot would be flushed to zero.
    Scaling a column changes neither the choice of pivots nor any rounding.
    """
    info = jnp.finfo(column_sizes.dtype)
    return jnp.minimum(info.maxexp - info.nmant - 4 - exponent_of(column_sizes), 0)


def without_overflow(solve: Callable[[Array], Array], b: Array, row_axis: int) -> Array:
    """`solve(b)`, with huge columns of b lowered meanwhile so that no partial sum overflows."""
    drop = jnp.expand_dims(column_exponents(max_along(magnitude(b), row_axis)), row_axis)
    scale = materialize(power_of_two(drop, b.dtype))
    return times_real(solve(times_real(b, scale)), 1 / scale)


def equilibrate(a: Array, rows: Array, columns: Array | None = None) -> Array:
    """`a` with its rows, and its columns, multiplied by 2 to the given powers."""
    scale = materialize(power_of_two(rows, a.dtype))[..., None]
    if columns is not None:
        scale = scale * materialize(power_of_two(columns, a.dtype))[..., None, :]
    return times_real(a, scale)


def unit_scale(a: Array) -> Array:
    """The power of two that brings each matrix's largest entry near 1, as (*batch, 1, 1)."""
    size = over_matrix(max_along, magnitude(lax.stop_gradient(a)))
    return unit_factor(size)[..., None, None]
