"""LU factors and substitution as loops of fixed-shape steps, vectorised over the batch.

Arrays are (rows, columns, *batch). A step touches the whole matrix, which is three times the
arithmetic of `unrolled`, but the code does not grow with the size and XLA can shard any batch axis.
"""

import jax.numpy as jnp
from jax import Array, lax

from grads._core.powers_of_two import magnitude
from jaxops._linalg.exponents import multipliers
from jaxops._linalg.lanes import first_largest, pick, positions, repeat, settled


def factor(a: Array) -> tuple[Array, Array]:
    """The packed factors, and for each step the row that was exchanged with its own."""
    row = positions(a[:, :1])

    def step(k: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        a, swaps = state
        column = settled(lax.dynamic_slice_in_dim(a, k, 1, axis=1))
        choice = first_largest(jnp.where(row >= k, magnitude(column), -1), k)
        is_choice = row.astype(choice.dtype) == choice
        pivot_row, displaced = pick(a, choice), settled(lax.dynamic_slice_in_dim(a, k, 1))
        column = jnp.where(is_choice, lax.dynamic_slice_in_dim(column, k, 1), column)
        ratios = multipliers(column, lax.dynamic_slice_in_dim(pivot_row, k, 1, axis=1))
        a = jnp.where(row == k, pivot_row, jnp.where(is_choice, displaced, a))
        reduced = jnp.where(positions(a, 1) == k, ratios, a - ratios * pivot_row)
        a = jnp.where((row > k) & (positions(a, 1) >= k), reduced, a)
        return a, lax.dynamic_update_slice_in_dim(swaps, choice[0].astype(jnp.int32), k, 0)

    return repeat(len(a), step, (a, jnp.zeros_like(a[0], jnp.int32)))


def substitute(lu: Array, b: Array, transposed: bool) -> Array:
    """(L U)⁻¹ b, or (L U)⁻ᵀ b. The batch of `lu` broadcasts to that of `b`."""
    n, row = len(b), positions(b)

    def sweep(b: Array, down: bool) -> Array:
        def step(count: Array, b: Array) -> Array:
            k = count if down else n - 1 - count
            column = lax.dynamic_index_in_dim(lu, k, 0 if transposed else 1, False)[:, None]
            x = lax.dynamic_slice_in_dim(b, k, 1)
            if down == transposed:  # the triangle is U's; L's diagonal is 1
                x = x / lax.dynamic_slice_in_dim(column, k, 1)
            x = settled(x)
            return jnp.where(row == k, x, jnp.where((row > k) == down, b - column * x, b))

        return repeat(n, step, b)

    return sweep(sweep(b, True), False)
