"""LU factors in LAPACK's packed form, and the kernels of inv, det, slogdet and solve."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from grads._core.powers_of_two import ScaledFloat, ldexp, magnitude
from grads._kernels.reference.dispatch import Dispatch
from grads._kernels.reference.linalg import matrices as mx
from grads._kernels.reference.linalg.cofactors import Diagonalised


class PackedLU(NamedTuple):
    """P R A C = L U, where P exchanges each row k with swaps[k].

    R scales the rows by 2**lift, and C the columns by 2**drop.
    """

    columns: Array  # L and U in one matrix, transposed, which is how LAPACK stores it
    swaps: Array
    lift: Array
    drop: Array

    def determinant(self) -> ScaledFloat:
        pivots = jnp.diagonal(self.columns, axis1=-2, axis2=-1)
        signed = jnp.where(self.swaps == mx.iota_like(self.swaps, -1), pivots, -pivots)
        return ScaledFloat.of(signed, -self.lift - self.drop).product(-1)

    def solve(self, run: Dispatch, transposed: bool, b: Array) -> Array:
        if transposed:
            x = run("substitute", self.columns, mx.equilibrate(b, self.drop), True)
            return mx.equilibrate(_rows(x, run("pivot_order", self.swaps, True)), self.lift)
        b = _rows(mx.equilibrate(b, self.lift), run("pivot_order", self.swaps, False))
        return mx.equilibrate(run("substitute", self.columns, b, False), self.drop)

    def inverse(self, run: Dispatch, transposed: bool) -> Array:
        if transposed:
            x = run("substitute", self.columns, mx.identity_like(self.columns), True)
            x = _rows(x, run("pivot_order", self.swaps, True))
            return mx.equilibrate(x, self.lift, self.drop)
        order = run("pivot_order", self.swaps, False)
        permutation = order[..., None] == mx.iota_like(self.columns, -1)
        x = run("substitute", self.columns, permutation.astype(self.columns.dtype), False)
        return mx.equilibrate(x, self.drop, self.lift)


def scaled_lu(run: Dispatch, a: Array) -> PackedLU:
    # A NaN that `max` misses only changes a scale, and stays in the matrix.
    lift, drop = mx.row_exponents(magnitude(a).max(-1)), mx.column_exponents(magnitude(a).max(-2))
    columns, swaps = run("lu", run("equilibrate", a, lift, drop))
    return PackedLU(columns, swaps, lift, drop)


def factor(run: Dispatch, a: Array) -> Sequence[Array]:
    """The `columns` and `swaps` of a `PackedLU`."""

    def by_library(columns: Array) -> Sequence[Array]:
        lu, swaps, _ = lax.linalg.lu(columns.mT)
        return lu.mT, swaps

    return run("library_call", "lu", by_library, a.mT)


def substitute(run: Dispatch, columns: Array, b: Array, transposed: bool) -> Array:
    """(L U)⁻¹ b, or (L U)⁻ᵀ b."""

    def by_library(columns: Array, b: Array) -> Sequence[Array]:
        # Solving for bᵀ from the right hands LAPACK, which is column-major, b as it lies.
        x = b.mT
        for lower in (not transposed, transposed):
            x = lax.linalg.triangular_solve(
                columns.mT, x, lower=lower, unit_diagonal=lower, transpose_a=not transposed
            )
        return [x.mT]

    return run("library_call", "triangular_solve", by_library, columns, b)[0]


def pivot_order(swaps: Array, transposed: bool) -> Array:
    """For each row of P b, or of Pᵀ b, the row of b that it is."""
    order = lax.linalg.lu_pivots_to_permutation(swaps, swaps.shape[-1])
    return jnp.argsort(order) if transposed else order


def eliminate(run: Dispatch, a: Array, scalar: str | None, matrix: str | None) -> Sequence[Array]:
    """The named scalar (det, slogdet), then matrix (inverse, inverse_transposed, cofactor)."""
    factors = PackedLU(*run("scaled_lu", a))
    inverse = [factors.inverse(run, matrix != "inverse")] if matrix else []
    return named_results(run, a, scalar, matrix, [*factors.determinant(), *inverse])


def named_results(
    run: Dispatch, a: Array, scalar: str | None, matrix: str | None, found: Sequence[Array]
) -> Sequence[Array]:
    """The results of `eliminate`, from the two parts of the determinant and any inverse."""
    determinant, matrices = ScaledFloat(*found[:2]), found[2:]
    if matrix == "cofactor":
        matrices = [_cofactor(run, a, determinant, *matrices)]
    if scalar == "slogdet":
        return [*determinant.sign_and_log(), *matrices]
    return [ldexp(*determinant), *matrices] if scalar else matrices


def solve(run: Dispatch, a: Array, b: Array, transposed: bool, *factors: Array) -> Array:
    if a.shape[:-2] == b.shape[:-2]:
        return solve_packed(run, a, b, transposed, *factors)
    return mx.shared_as_columns(
        lambda a, b, *lu: run("solve", a, b, transposed, *lu), a, b, *factors
    )


def solve_packed(run: Dispatch, a: Array, b: Array, transposed: bool, *factors: Array) -> Array:
    lu = PackedLU(*(factors or run("scaled_lu", a)))
    return mx.without_overflow(partial(lu.solve, run, transposed), b, -2)


def _cofactor(run: Dispatch, a: Array, determinant: ScaledFloat, inverse_t: Array) -> Array:
    """det(A) A⁻ᵀ, or where A⁻ᵀ may be out of range, the result of a slower method.

    The product is accurate however near A is to singular: both factors come from one LU, so the
    error in a tiny pivot cancels.
    """
    mantissa, exponent = (x[..., None, None] for x in determinant)

    def is_in_range() -> Array:  # a huge entry of A can make entries of the inverse underflow
        return jnp.isfinite(inverse_t) & (mx.column_exponents(magnitude(a)) == 0)

    def product() -> Array:  # a quarter of the mantissa is under 1, so this cannot overflow
        return ldexp(inverse_t * (mantissa / 4), exponent + 2)

    def with_fallback() -> Array:
        is_reliable = is_in_range().all((-2, -1), keepdims=True)
        return jnp.where(is_reliable, product(), Diagonalised.of(run, a).cofactor())

    return lax.cond(is_in_range().all(), product, with_fallback)


def _rows(b: Array, order: Array) -> Array:
    return jnp.take_along_axis(b, order[..., None], axis=-2, mode="promise_in_bounds")
