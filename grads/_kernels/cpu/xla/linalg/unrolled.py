"""Gaussian elimination with partial pivoting for small matrices, vectorised over the batch.

Arrays are (rows, columns, *batch). The steps are unrolled, and each works on a smaller block.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from grads._core.powers_of_two import ScaledFloat, magnitude, power_of_two, times_real
from grads._kernels.cpu.xla.linalg.batch import MERGED_BYTES, batch_last, first_argmax, take_rows
from grads._kernels.reference.dispatch import Dispatch
from grads._kernels.reference.linalg import matrices as mx
from grads._kernels.reference.linalg.lu import named_results


def eliminate(run: Dispatch, a: Array, scalar: str | None, matrix: str | None) -> Sequence[Array]:
    def determinant_and_inverse(a: Array) -> Sequence[Array]:
        lu = _Factors(a)
        if not matrix:
            return lu.determinant()
        inverse = lu.inverse(mx.identity_like(a, 0))
        return [*lu.determinant(), inverse if matrix == "inverse" else inverse.swapaxes(0, 1)]

    return named_results(run, a, scalar, matrix, batch_last(run.target, determinant_and_inverse, a))


def solve(run: Dispatch, a: Array, b: Array, transposed: bool, *factors: Array) -> Array:
    def solution(a: Array, b: Array) -> Sequence[Array]:
        lu = _Factors(a)
        return [mx.without_overflow(lu.solve_transposed if transposed else lu.solve, b, 0)]

    return batch_last(run.target, solution, a, b, piece_bytes=MERGED_BYTES)[0]


class _Step(NamedTuple):
    """Exchange the block's first row with row `choice`, then clear the column below it."""

    choice: Array  # (1, 1, *batch)
    row: Array  # (1, size, *batch): a row of U, from the pivot on
    multipliers: Array  # (size - 1, 1, *batch): a column of L


class _Factors:
    """The factors of a batch of square matrices."""

    def __init__(self, a: Array) -> None:
        lift = mx.row_exponents(mx.max_along(magnitude(a), 1))[:, None]
        drop = mx.column_exponents(mx.max_along(magnitude(a), 0))[:, None]
        self.shift = mx.sum_along(lift + drop)[0]
        self.row_scale = mx.materialize(power_of_two(lift, a.dtype))
        self.column_scale = mx.materialize(power_of_two(drop, a.dtype))
        self.steps: list[_Step] = []
        block = times_real(a, self.row_scale * self.column_scale.swapaxes(0, 1))
        while len(block) > 1:
            choice = first_argmax(magnitude(block[:, :1]))
            row, rest = _exchange(block, choice)
            ratios = mx.multipliers(rest[:, :1], row[:, :1])
            self.steps.append(_Step(choice, row, ratios))
            block = mx.materialize(rest[:, 1:] - ratios * row[:, 1:])
        self.rows = [step.row for step in self.steps] + [block]

    def determinant(self) -> ScaledFloat:
        pivots = [ScaledFloat.of(row[0, 0]) for row in self.rows]
        # Few mantissas, each under 2: their product needs no rescaling on the way.
        mantissa = reduce(lax.mul, [pivot.mantissa for pivot in pivots])
        for step in self.steps:
            mantissa = jnp.where(step.choice[0, 0] == 0, mantissa, -mantissa)
        return ScaledFloat.of(mantissa, sum(pivot.exponent for pivot in pivots) - self.shift)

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
            b = mx.materialize(rest - step.multipliers * first)
        x: list[Array] = []
        for row, y in zip(self.rows[::-1], [b, *reduced[::-1]], strict=True):
            for column, known in enumerate(x, start=1):
                y = y - lax.slice_in_dim(row, column, column + 1, axis=1) * known
            x.insert(0, mx.materialize(y / row[:, :1]))
        return jnp.concatenate(x)

    def solve_transposed(self, b: Array) -> Array:
        """x with Aᵀ x = b: the transposes of the stages of `solve`, in reverse order."""
        b = times_real(b, self.column_scale)
        reduced = []
        for row in self.rows[:-1]:
            reduced.append(b[:1] / row[:, :1])
            b = mx.materialize(b[1:] - row[:, 1:].swapaxes(0, 1) * reduced[-1])
        x = b / self.rows[-1]
        for step, y in zip(self.steps[::-1], reduced[::-1], strict=True):
            x = jnp.concatenate([y - mx.sum_along(step.multipliers * x)[None], x])
            x = jnp.concatenate(_exchange(x, step.choice))
        return times_real(x, self.row_scale)


def _exchange(block: Array, choice: Array) -> tuple[Array, Array]:
    """The first row and the other rows of `block`, once row 0 and row `choice` trade places."""
    vacated = (mx.iota_like(block[1:, :1]) + 1).astype(choice.dtype) == choice
    return take_rows(block, choice), jnp.where(vacated, block[:1], block[1:])
