"""LU factors in LAPACK's packed form, for matrices too large or too few to unroll."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from grads.kernel import Target
from jaxops._linalg import lapack, looped
from jaxops._linalg.batch import MERGED_BYTES, batch_last, is_vectorised, is_within
from jaxops._linalg.exponents import Wide, magnitude, power_of_two, row_lift, times_real
from jaxops._linalg.lanes import identity_like, positions, settled

LARGEST_LOOPED = 20
# With more right-hand sides than this, the library's substitution is the faster at any size.
MOST_LOOPED_COLUMNS = 4
# Beyond this size, scaling rows slows the transposition for LAPACK by more than a branch costs.
LARGEST_ALWAYS_SCALED = 128


class PackedLU(NamedTuple):
    """P R A = L U, where R scales rows by 2**lift and P exchanges each row k with swaps[k]."""

    columns: Array  # L and U in one matrix, transposed, which is how LAPACK stores it
    swaps: Array
    lift: Array

    @staticmethod
    def of(target: Target, a: Array) -> "PackedLU":
        def by_library(columns: Array) -> Sequence[Array]:
            lu, swaps, _ = lax.linalg.lu(columns.mT)
            return lu.mT, swaps

        lift = row_lift(magnitude(a).max(-1))
        scale = settled(power_of_two(lift, a.dtype))[..., None]
        if target.tuned and not is_within(LARGEST_ALWAYS_SCALED, a):
            a = lax.cond(lift.any(), times_real, lambda a, _: a, a, scale)
        else:
            a = times_real(a, scale)
        if _is_looped(target, a) or not lapack.is_usable(target, a):
            lu, swaps = batch_last(target, looped.factor, a)
            return PackedLU(lu.mT, swaps, lift)
        columns, swaps = lapack.call(
            target, by_library, a.shape[-1] ** 3, a.mT, at_once=lapack.SIDE_BY_SIDE
        )
        return PackedLU(columns, swaps, lift)

    def determinant(self) -> Wide:
        pivots = jnp.diagonal(self.columns, axis1=-2, axis2=-1)
        signed = jnp.where(self.swaps == positions(self.swaps, -1), pivots, -pivots)
        return Wide.of(signed, -self.lift).product(-1)

    def solve(self, target: Target, b: Array) -> Array:
        return self._substitute(target, _rows(self._lifted(b), self._order(target, False)), False)

    def solve_transposed(self, target: Target, b: Array) -> Array:
        return self._lifted(_rows(self._substitute(target, b, True), self._order(target, True)))

    def inverse(self, target: Target, transposed: bool) -> Array:
        if transposed:
            return self.solve_transposed(target, identity_like(self.columns))
        is_source = self._order(target, False)[..., None] == positions(self.columns, -1)
        of_lifted = self._substitute(target, is_source.astype(self.columns.dtype), False)
        return times_real(of_lifted, power_of_two(self.lift, of_lifted.dtype)[..., None, :])

    def _order(self, target: Target, transposed: bool) -> Array:
        """For each row of P b, or of Pᵀ b, the row of b that it is."""
        n = self.swaps.shape[-1]
        if not target.cpu:
            order = lax.linalg.lu_pivots_to_permutation(self.swaps, n)
            return jnp.argsort(order) if transposed else order

        # The CPU version of that function scatters one element at a time.
        def follow(places: Array, exchange: tuple[Array, Array]) -> tuple[Array, None]:
            k, other = exchange
            return jnp.where(places == k, other, jnp.where(places == other, k, places)), None

        swaps = jnp.moveaxis(self.swaps, -1, 0)
        start, exchanges = positions(swaps) + 0 * swaps, (lax.iota(jnp.int32, n), swaps[:, None])
        order, _ = lax.scan(follow, start, exchanges, reverse=not transposed, unroll=8)
        return jnp.moveaxis(order, 0, -1)

    def _lifted(self, b: Array) -> Array:
        return times_real(b, power_of_two(self.lift, b.dtype)[..., None])

    def _substitute(self, target: Target, b: Array, transposed: bool) -> Array:
        """(L U)⁻¹ b, or (L U)⁻ᵀ b."""

        def in_loop(lu: Array, b: Array) -> Sequence[Array]:
            return [looped.substitute(lu, b, transposed)]

        def by_library(columns: Array, b: Array) -> Sequence[Array]:
            # Solving for bᵀ from the right hands LAPACK, which is column-major, b as it lies.
            x = b.mT
            for lower in (not transposed, transposed):
                x = lax.linalg.triangular_solve(
                    columns.mT, x, lower=lower, unit_diagonal=lower, transpose_a=not transposed
                )
            return [x.mT]

        n, width = b.shape[-2:]
        is_shared = self.columns.shape[:-2] != b.shape[:-2]
        is_narrow = isinstance(width, int) and width <= MOST_LOOPED_COLUMNS
        is_faster = is_narrow and _is_looped(target, self.columns)
        if is_shared or is_faster or not lapack.is_usable(target, self.columns):
            return batch_last(target, in_loop, self.columns.mT, b, piece_bytes=MERGED_BYTES)[0]
        return lapack.call(target, by_library, n * n * width, self.columns, b)[0]


def _is_looped(target: Target, a: Array) -> bool:
    """The loop is bound by memory traffic, and loses to LAPACK on wider entries."""
    return a.dtype == jnp.float32 and is_vectorised(target, LARGEST_LOOPED, a)


def _rows(b: Array, order: Array) -> Array:
    return jnp.take_along_axis(b, order[..., None], axis=-2, mode="promise_in_bounds")
