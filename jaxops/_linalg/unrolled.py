"""Gaussian elimination with partial pivoting for small matrices, vectorised over the batch.

Arrays are (rows, columns, *batch). The steps are unrolled, and each works on a smaller block.
"""

from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from grads._core.powers_of_two import Wide, magnitude, power_of_two, times_real
from jaxops._linalg.exponents import column_drop, multipliers, row_lift
from jaxops._linalg.lanes import first_largest, largest, pick, positions, settled, total

# Compile time grows with every step.
LARGEST_UNROLLED = 12


class Step(NamedTuple):
    """Exchange the block's first row with row `choice`, then clear the column below it."""

    choice: Array  # (1, 1, *batch)
    row: Array  # (1, size, *batch): a row of U, from the pivot on
    multipliers: Array  # (size - 1, 1, *batch): a column of L


class UnrolledLU:
    """The factors of a batch of square matrices."""

    def __init__(self, a: Array) -> None:
        lift = row_lift(largest(magnitude(a), 1))[:, None]
        drop = column_drop(largest(magnitude(a), 0))[:, None]
        self.shift = total(lift + drop)[0]
        self.row_scale = settled(power_of_two(lift, a.dtype))
        self.column_scale = settled(power_of_two(drop, a.dtype))
        self.steps: list[Step] = []
        block = times_real(a, self.row_scale * self.column_scale.swapaxes(0, 1))
        while len(block) > 1:
            choice = first_largest(magnitude(block[:, :1]))
            row, rest = _exchange(block, choice)
            ratios = multipliers(rest[:, :1], row[:, :1])
            self.steps.append(Step(choice, row, ratios))
            block = settled(rest[:, 1:] - ratios * row[:, 1:])
        self.rows = [step.row for step in self.steps] + [block]

    def determinant(self) -> Wide:
        pivots = [Wide.of(row[0, 0]) for row in self.rows]
        # Few mantissas, each under 2: their product needs no rescaling on the way.
        mantissa = reduce(lax.mul, [pivot.mantissa for pivot in pivots])
        for step in self.steps:
            mantissa = jnp.where(step.choice[0, 0] == 0, mantissa, -mantissa)
        return Wide.of(mantissa, sum(pivot.exponent for pivot in pivots) - self.shift)

    def solve(self, b: Array) -> Array:
        return times_real(self._solve_scaled(times_real(b, self.row_scale)), self.column_scale)

    def inverse(self, identity: Array) -> Array:
        """Scaled last, since a product of a huge row and a tiny row's inverse would overflow."""
        scale = self.column_scale * self.row_scale.swapaxes(0, 1)
        return times_real(self._solve_scaled(identity), scale)

    def _solve_scaled(self, b: Array) -> Array:
        """Repeat the steps on b, then substitute backward through U."""
        reduced = []
        for step in self.steps:
            first, rest = _exchange(b, step.choice)
            reduced.append(first)
            b = settled(rest - step.multipliers * first)
        x: list[Array] = []
        for row, y in zip(self.rows[::-1], [b, *reduced[::-1]], strict=True):
            for column, known in enumerate(x, start=1):
                y = y - lax.slice_in_dim(row, column, column + 1, axis=1) * known
            x.insert(0, settled(y / row[:, :1]))
        return jnp.concatenate(x)

    def solve_transposed(self, b: Array) -> Array:
        """x with Aᵀ x = b: the transposes of the stages of `solve`, in reverse order."""
        b = times_real(b, self.column_scale)
        reduced = []
        for row in self.rows[:-1]:
            reduced.append(b[:1] / row[:, :1])
            b = settled(b[1:] - row[:, 1:].swapaxes(0, 1) * reduced[-1])
        x = b / self.rows[-1]
        for step, y in zip(self.steps[::-1], reduced[::-1], strict=True):
            x = jnp.concatenate([y - total(step.multipliers * x)[None], x])
            x = jnp.concatenate(_exchange(x, step.choice))
        return times_real(x, self.row_scale)


def _exchange(block: Array, choice: Array) -> tuple[Array, Array]:
    """The first row and the other rows of `block`, once row 0 and row `choice` trade places."""
    vacated = (positions(block[1:, :1]) + 1).astype(choice.dtype) == choice
    return pick(block, choice), jnp.where(vacated, block[:1], block[1:])
