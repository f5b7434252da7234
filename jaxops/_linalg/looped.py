"""LU factors and substitution as loops of fixed-shape steps, vectorised over the batch.

Arrays are (rows, columns, *batch). A step touches the whole matrix, which is three times the
arithmetic of `unrolled`, but the code does not grow with the size and XLA can shard any batch axis.
"""

import jax.numpy as jnp
from jax import Array, lax

from jaxops._linalg.exponents import magnitude, multipliers
from jaxops._linalg.lanes import first_largest, pick, positions, repeat, settled

_State = tuple[Array, Array, Array]


def factor(a: Array) -> _State:
    """The packed factors, the parity of the row exchanges as ±1, and the order of the rows."""
    row = positions(a[:, :1])

    def step(k: Array, state: _State) -> _State:
        a, sign, order = state
        column = settled(lax.dynamic_slice_in_dim(a, k, 1, axis=1))
        choice = first_largest(jnp.where(row >= k, magnitude(column), -1), k)
        is_choice = row.astype(choice.dtype) == choice

        def exchanged(x: Array) -> tuple[Array, Array]:
            chosen, displaced = pick(x, choice), settled(lax.dynamic_slice_in_dim(x, k, 1))
            return chosen, jnp.where(row == k, chosen, jnp.where(is_choice, displaced, x))

        pivot_row, a = exchanged(a)
        ratios = multipliers(*exchanged(column)[::-1])
        reduced = jnp.where(positions(a, 1) == k, ratios, a - ratios * pivot_row)
        a = jnp.where((row > k) & (positions(a, 1) >= k), reduced, a)
        return a, jnp.where(choice[0, 0] == k, sign, -sign), exchanged(order)[1]

    zeros = jnp.zeros_like(a[:, :1].real)
    lu, sign, order = repeat(len(a), step, (a, zeros[0, 0] + 1, zeros + row.astype(zeros.dtype)))
    return lu, sign, order[:, 0].astype(jnp.int32)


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
