"""LU factors and substitution as loops of fixed-shape steps, vectorised over the batch.

Arrays are (rows, columns, *batch). They serve programs that cannot call a compiled loop: XLA can
shard any batch axis of them, and export them.
"""

from functools import partial

import jax.numpy as jnp
from jax import Array, lax

from grads._core.powers_of_two import magnitude
from grads._kernels.cpu.xla.linalg.batch import batch_last, first_argmax, take_rows
from grads._kernels.reference.dispatch import Dispatch
from grads._kernels.reference.linalg import matrices as mx


def factor(run: Dispatch, a: Array, unroll: bool = False) -> tuple[Array, Array]:
    lu, swaps = batch_last(partial(_factor, unroll), a)
    return lu.mT, swaps


def _factor(unroll: bool, a: Array) -> tuple[Array, Array]:
    """The packed factors, and for each step the row that was exchanged with its own."""
    row = mx.iota_like(a[:, :1])

    def step(k: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        a, swaps = state
        column = mx.materialize(lax.dynamic_slice_in_dim(a, k, 1, axis=1))
        choice = first_argmax(jnp.where(row >= k, magnitude(column), -1), k)
        is_choice = row.astype(choice.dtype) == choice
        pivot_row, displaced = (
            take_rows(a, choice),
            mx.materialize(lax.dynamic_slice_in_dim(a, k, 1)),
        )
        column = jnp.where(is_choice, lax.dynamic_slice_in_dim(column, k, 1), column)
        ratios = mx.multipliers(column, lax.dynamic_slice_in_dim(pivot_row, k, 1, axis=1))
        a = jnp.where(row == k, pivot_row, jnp.where(is_choice, displaced, a))
        reduced = jnp.where(mx.iota_like(a, 1) == k, ratios, a - ratios * pivot_row)
        a = jnp.where((row > k) & (mx.iota_like(a, 1) >= k), reduced, a)
        return mx.materialize(a), lax.dynamic_update_slice_in_dim(
            swaps, choice[0].astype(jnp.int32), k, 0
        )

    return mx.int32_loop(len(a), step, (a, jnp.zeros_like(a[0], jnp.int32)), unroll)


def substitute(
    run: Dispatch, columns: Array, b: Array, transposed: bool, unroll: bool = False
) -> Array:
    def sweep(lu: Array, b: Array, down: bool) -> Array:
        n, row = len(b), mx.iota_like(b)

        def step(count: Array, b: Array) -> Array:
            k = count if down else n - 1 - count
            column = lax.dynamic_index_in_dim(lu, k, 0 if transposed else 1, False)[:, None]
            x = lax.dynamic_slice_in_dim(b, k, 1)
            if down == transposed:  # the triangle is U's; L's diagonal is 1
                x = x / lax.dynamic_slice_in_dim(column, k, 1)
            x = mx.materialize(x)
            return jnp.where(row == k, x, jnp.where((row > k) == down, b - column * x, b))

        return mx.int32_loop(n, step, b, unroll)

    def both_sweeps(lu: Array, b: Array) -> list[Array]:  # the batch of `lu` broadcasts
        return [sweep(lu, sweep(lu, b, True), False)]

    return batch_last(both_sweeps, columns.mT, b)[0]


def pivot_order(swaps: Array, transposed: bool) -> Array:
    """On CPU, `lu_pivots_to_permutation` scatters one element at a time."""

    def follow(places: Array, exchange: tuple[Array, Array]) -> tuple[Array, None]:
        k, other = exchange
        return jnp.where(places == k, other, jnp.where(places == other, k, places)), None

    n, swaps = swaps.shape[-1], jnp.moveaxis(swaps, -1, 0)
    start, exchanges = mx.iota_like(swaps) + 0 * swaps, (lax.iota(jnp.int32, n), swaps[:, None])
    order, _ = lax.scan(follow, start, exchanges, reverse=not transposed, unroll=8)
    return jnp.moveaxis(order, 0, -1)


def equilibrate_if_needed(a: Array, lift: Array, drop: Array) -> Array:
    return lax.cond(lift.any() | drop.any(), mx.equilibrate, lambda a, *_: a, a, lift, drop)
