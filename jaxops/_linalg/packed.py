"""LU factors in LAPACK's packed form, for matrices too large or too few to unroll."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from grads._core.kernel import Target
from grads._core.powers_of_two import Wide, magnitude, power_of_two, times_real
from jaxops._linalg import lapack, looped
from jaxops._linalg.batch import MERGED_BYTES, batch_last, is_vectorised, is_within
from jaxops._linalg.exponents import column_drop, row_lift
from jaxops._linalg.lanes import identity_like, positions, settled

LARGEST_LOOPED = 20
# With more right-hand sides than this, the library's substitution is the faster at any size.
MOST_LOOPED_COLUMNS = 4
# Beyond this size, scaling slows the transposition for LAPACK by more than a branch costs.
LARGEST_ALWAYS_SCALED = 128


class PackedLU(NamedTuple):
    """P R A C = L U, where P exchanges each row k with swaps[k].

    R scales the rows by 2**lift, and C the columns by 2**drop.
    """

    columns: Array  # L and U in one matrix, transposed, which is how LAPACK stores it
    swaps: Array
    lift: Array
    drop: Array

    @staticmethod
    def of(target: Target, a: Array) -> "PackedLU":
        def by_library(columns: Array) -> Sequence[Array]:
            lu, swaps, _ = lax.linalg.lu(columns.mT)
            return lu.mT, swaps

        # A NaN that `max` misses only changes a scale, and stays in the matrix.
        lift, drop = row_lift(magnitude(a).max(-1)), column_drop(magnitude(a).max(-2))
        if target.tuned and not is_within(LARGEST_ALWAYS_SCALED, a):
            a = lax.cond(lift.any() | drop.any(), _scaled, lambda a, *_: a, a, lift, drop)
        else:
            a = _scaled(a, lift, drop)
        if _is_looped(target, a) or not lapack.is_usable(target, a):
            lu, swaps = batch_last(target, looped.factor, a)
            return PackedLU(lu.mT, swaps, lift, drop)
        columns, swaps = lapack.call(
            target, by_library, a.shape[-1] ** 3, a.mT, at_once=lapack.SIDE_BY_SIDE
        )
        return PackedLU(columns, swaps, lift, drop)

    def determinant(self) -> Wide:
        pivots = jnp.diagonal(self.columns, axis1=-2, axis2=-1)
        signed = jnp.where(self.swaps == positions(self.swaps, -1), pivots, -pivots)
        return Wide.of(signed, -self.lift - self.drop).product(-1)

    def solve(self, target: Target, b: Array) -> Array:
        b = _rows(_scaled(b, self.lift), self._order(target, False))
        return _scaled(self._substitute(target, b, False), self.drop)

    def solve_transposed(self, target: Target, b: Array) -> Array:
        x = self._substitute(target, _scaled(b, self.drop), True)
        return _scaled(_rows(x, self._order(target, True)), self.lift)

    def inverse(self, target: Target, transposed: bool) -> Array:
        if transposed:
            x = self._substitute(target, identity_like(self.columns), True)
            return _scaled(_rows(x, self._order(target, True)), self.lift, self.drop)
        is_source = self._order(target, False)[..., None] == positions(self.columns, -1)
        x = self._substitute(target, is_source.astype(self.columns.dtype), False)
        return _scaled(x, self.drop, self.lift)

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


def _scaled(a: Array, rows: Array, columns: Array | None = None) -> Array:
    """`a` with its rows, and its columns, multiplied by 2 to the given powers."""
    scale = settled(power_of_two(rows, a.dtype))[..., None]
    if columns is not None:
        scale = scale * settled(power_of_two(columns, a.dtype))[..., None, :]
    return times_real(a, scale)


def _rows(b: Array, order: Array) -> Array:
    return jnp.take_along_axis(b, order[..., None], axis=-2, mode="promise_in_bounds")
