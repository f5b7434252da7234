"""The kernels of svd and pinv."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import jax.numpy as jnp
from jax import Array, lax

from grads.kernel import Target
from jaxops._linalg import jacobi, lapack
from jaxops._linalg.batch import MatrixKernel, batch_last, is_vectorised
from jaxops._linalg.exponents import times_real
from jaxops._linalg.matmul import adjoint, matmul

LARGEST_JACOBI = 16


def _is_jacobi(target: Target, a: Array) -> bool:
    return is_vectorised(target, LARGEST_JACOBI, a) or not lapack.is_usable(target, a)


def _by_library(target: Target, function: lapack.BatchFunction, a: Array) -> list[Array]:
    """An iterative library routine, kept away from entries on which it may not converge."""
    m, n = a.shape[-2:]
    is_finite = jnp.isfinite(a).all((-2, -1), keepdims=True)
    # jaxlib rates these routines at ten times the work of an LU.
    cost = 10 * m * n * (m + n)
    values, *bases = lapack.call(target, function, cost, jnp.where(is_finite, a, 0))
    bases = [jnp.where(is_finite, x, jnp.nan) for x in bases]
    return [jnp.where(is_finite[..., 0], values, jnp.nan), *bases]


@dataclass(frozen=True)
class Decompose(MatrixKernel):
    """S, then U and Vh if `vectors`."""

    vectors: bool
    full: bool = False

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        (a,) = args
        if not _is_jacobi(target, a):
            return _by_library(target, self._library_svd, a)
        is_tall = a.shape[-2] >= a.shape[-1]
        method = partial(jacobi.decompose, self.vectors, self.full)
        s, *bases = batch_last(target, method, a.mT if is_tall else a)
        if not self.vectors:
            return [s]
        long, short = bases
        return [s, long.mT, short.conj()] if is_tall else [s, adjoint(short), long]

    def _library_svd(self, a: Array) -> Sequence[Array]:
        if not self.vectors:
            return [lax.linalg.svd(a, full_matrices=False, compute_uv=False)]
        u, s, vh = lax.linalg.svd(a, full_matrices=self.full)
        return [s, u, vh]


@dataclass(frozen=True)
class PseudoInvert(MatrixKernel):
    """The pseudo-inverse, given matrices and their relative cutoffs, shaped (*batch, 1)."""

    hermitian: bool

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        a, cutoff = args
        if self.hermitian and not _is_jacobi(target, a):
            s, u = _by_library(target, lambda a: lax.linalg.eigh(a)[::-1], a)
            vh = adjoint(u)
        else:
            s, u, vh = Decompose(vectors=True).run(target, a)
        is_dropped = abs(s) <= cutoff * abs(s).max(-1, keepdims=True)
        reciprocals = jnp.where(is_dropped, 0, 1 / s)
        return [matmul(times_real(adjoint(vh), reciprocals[..., None, :]), adjoint(u))]
