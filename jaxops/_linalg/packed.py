"""LU factors in LAPACK's packed form, for matrices too large or too few to unroll."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from grads.kernel import Target
from jaxops._linalg import lapack, looped
from jaxops._linalg.batch import batch_last, is_vectorised
from jaxops._linalg.exponents import Wide, magnitude, power_of_two, row_lift, times_real
from jaxops._linalg.lanes import positions

LARGEST_LOOPED = 24
# With more right-hand sides than this, the library's substitution is the faster at any size.
MOST_LOOPED_COLUMNS = 4


class PackedLU(NamedTuple):
    """P R A = L U, where R scales rows by 2**lift."""

    lu: Array
    sign: Array  # det P
    order: Array  # row i of P A is row order[i] of A
    lift: Array

    @staticmethod
    def of(target: Target, a: Array) -> "PackedLU":
        lift = row_lift(magnitude(a).max(-1))
        a = times_real(a, power_of_two(lift, a.dtype)[..., None])
        if is_vectorised(target, LARGEST_LOOPED, a) or not lapack.is_usable(target, a):
            lu, sign, order = batch_last(target, looped.factor, a)
            return PackedLU(lu, sign, order, lift)
        n = a.shape[-1]
        lu, swaps = lapack.call(target, lambda a: lax.linalg.lu(a)[:2], n**3, a)
        sign = jnp.where(swaps == positions(swaps, -1), 1, -1).astype(a.real.dtype).prod(-1)
        return PackedLU(lu, sign, lax.linalg.lu_pivots_to_permutation(swaps, n), lift)

    def determinant(self) -> Wide:
        pivots = jnp.diagonal(self.lu, axis1=-2, axis2=-1)
        mantissa, exponent = Wide.of(pivots, -self.lift).product(-1)
        return Wide(times_real(mantissa, self.sign), exponent)

    def solve(self, target: Target, b: Array) -> Array:
        return self._substitute(target, _rows(self._lifted(b), self.order), False)

    def solve_transposed(self, target: Target, b: Array) -> Array:
        is_source = self.order[..., None] == positions(self.lu, -1)
        undo = jnp.where(is_source, positions(self.lu, -2), 0).max(-2)
        return self._lifted(_rows(self._substitute(target, b, True), undo))

    def inverse(self, target: Target) -> Array:
        scale = power_of_two(self.lift, self.lu.dtype).astype(self.lu.dtype)[..., None, :]
        permuted = jnp.where(self.order[..., None] == positions(self.lu, -1), scale, 0)
        return self._substitute(target, permuted, False)

    def _lifted(self, b: Array) -> Array:
        return times_real(b, power_of_two(self.lift, b.dtype)[..., None])

    def _substitute(self, target: Target, b: Array, transposed: bool) -> Array:
        """(L U)⁻¹ b, or (L U)⁻ᵀ b."""

        def in_loop(lu: Array, b: Array) -> Sequence[Array]:
            return [looped.substitute(lu, b, transposed)]

        def by_library(lu: Array, b: Array) -> Sequence[Array]:
            # Solving for bᵀ from the right hands LAPACK, which is column-major, b as it lies.
            x = b.mT
            for lower in (not transposed, transposed):
                x = lax.linalg.triangular_solve(
                    lu, x, lower=lower, unit_diagonal=lower, transpose_a=not transposed
                )
            return [x.mT]

        n, columns = b.shape[-2:]
        is_shared = self.lu.shape[:-2] != b.shape[:-2]
        is_narrow = isinstance(columns, int) and columns <= MOST_LOOPED_COLUMNS
        is_faster = is_narrow and is_vectorised(target, LARGEST_LOOPED, self.lu)
        if is_shared or is_faster or not lapack.is_usable(target, self.lu):
            return batch_last(target, in_loop, self.lu, b)[0]
        return lapack.call(target, by_library, n * n * columns, self.lu, b)[0]


def _rows(b: Array, order: Array) -> Array:
    return jnp.take_along_axis(b, order[..., None], axis=-2, mode="promise_in_bounds")
