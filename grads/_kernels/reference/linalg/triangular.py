"""The kernels of triangular_solve, cholesky and qr."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from grads._kernels.reference.dispatch import Dispatch
from grads._kernels.reference.linalg import matrices as mx


class Triangle(NamedTuple):
    """Which entries of a matrix T a solve reads, and whether it is for T x = b or x T = b."""

    is_lower: bool
    has_unit_diagonal: bool = False
    on_right: bool = False

    def of(self, a: Array) -> Array:
        """The entries that are read, among zeros."""
        skipped = int(self.has_unit_diagonal)
        return jnp.tril(a, -skipped) if self.is_lower else jnp.triu(a, skipped)


def solve(run: Dispatch, a: Array, b: Array, transposed: bool, part: Triangle) -> Array:
    if part.on_right:
        return run("solve_triangular", a, b.mT, not transposed, part._replace(on_right=False)).mT
    if a.shape[:-2] != b.shape[:-2]:
        return mx.shared_as_columns(
            lambda *ab: run("solve_triangular", *ab, transposed, part), a, b
        )

    def by_library(a: Array, b: Array) -> Sequence[Array]:
        # LAPACK is column-major, so it gets both arrays as they lie.
        options = {"lower": not part.is_lower, "unit_diagonal": part.has_unit_diagonal}
        return [lax.linalg.triangular_solve(a.mT, b.mT, transpose_a=transposed, **options).mT]

    return run("library_call", "triangular_solve", by_library, a, b)[0]


def cholesky(run: Dispatch, a: Array) -> Array:
    """L from the lower triangle. Its own is all NaN unless the matrix is positive definite."""
    (factor,) = run(
        "library_call", "cholesky", lambda a: [lax.linalg.cholesky(a, symmetrize_input=False)], a
    )
    is_definite = jnp.isfinite(jnp.diagonal(factor, axis1=-2, axis2=-1)).all(-1)
    return jnp.tril(jnp.where(is_definite[..., None, None], factor, jnp.nan))


def qr(run: Dispatch, a: Array, full: bool) -> Sequence[Array]:
    return run("library_call", "qr", lambda a: list(lax.linalg.qr(a, full_matrices=full)), a)
