"""The kernels of svd and pinv."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import jax.numpy as jnp
from jax import Array, lax

from grads._core.kernel import Target
from grads._core.powers_of_two import times_real
from jaxops._linalg import jacobi, lapack
from jaxops._linalg.batch import MatrixKernel, batch_last, is_vectorised
from jaxops._linalg.elimination import Eliminate
from jaxops._linalg.lanes import frobenius
from jaxops._linalg.matmul import adjoint, matmul

MOST_JACOBI_BYTES = 384
LONGEST_JACOBI = 32


def _is_jacobi(target: Target, a: Array) -> bool:
    m, n = a.shape[-2:]
    is_small = (
        is_vectorised(target, LONGEST_JACOBI, a) and m * n * a.dtype.itemsize <= MOST_JACOBI_BYTES
    )
    return is_small or not lapack.is_usable(target, a)


def _cost(a: Array) -> int:
    m, n = a.shape[-2:]
    return 10 * m * n * (m + n)


def _by_library(target: Target, function: lapack.BatchFunction, a: Array) -> list[Array]:
    """An iterative library routine, kept away from infinite entries, on which it can hang."""
    is_finite = jnp.isfinite(a).all((-2, -1), keepdims=True)
    values, *bases = lapack.call(target, function, _cost(a), jnp.where(is_finite, a, 0))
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
    """Pseudo-inverses of square or tall matrices of scale 1, given cutoffs shaped (*batch, 1).

    The second result, shaped (*batch, 1, 1), counts the singular values that were dropped.
    Where a bound on the condition number shows that no singular value will be dropped, the result
    is an inverse, or R⁻¹ Qᴴ, and no SVD is needed.
    """

    hermitian: bool

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        a, cutoff = args
        if a.shape[-2] == a.shape[-1]:
            (quick,) = Eliminate(matrix="inverse").run(target, a)
        elif target.cpu and not _is_jacobi(target, a):
            (quick,) = lapack.call(target, _left_inverse, _cost(a), a)
        else:
            return self._truncated(target, a, cutoff)
        # The quick result, and so the bound, is only trusted well short of 1 / eps.
        least = jnp.maximum(cutoff[..., 0], 4 * jnp.finfo(a.dtype).eps)
        bound = jnp.sqrt(frobenius(matmul(adjoint(a), a))) * frobenius(quick)
        is_sound = (2 * bound * least < 1)[..., None, None]
        results = [quick, jnp.zeros_like(is_sound, cutoff.dtype)]

        def mended() -> list[Array]:
            pairs = zip(results, self._truncated(target, a, cutoff), strict=True)
            return [jnp.where(is_sound, *pair) for pair in pairs]

        return lax.cond(is_sound.all(), lambda: results, mended)

    def _truncated(self, target: Target, a: Array, cutoff: Array) -> list[Array]:
        if self.hermitian and not _is_jacobi(target, a):
            s, u = _by_library(target, lambda a: lax.linalg.eigh(a)[::-1], a)
            vh = adjoint(u)
        else:
            s, u, vh = Decompose(vectors=True).run(target, a)
        # Either all of s is NaN or none is, so it does not matter if `max` skips NaN.
        is_dropped = abs(s) <= cutoff * abs(s).max(-1, keepdims=True)
        reciprocals = jnp.where(is_dropped, 0, 1 / s)
        x = matmul(times_real(adjoint(vh), reciprocals[..., None, :]), adjoint(u))
        return [x, is_dropped.sum(-1, cutoff.dtype)[..., None, None]]


def _left_inverse(a: Array) -> Sequence[Array]:
    q, r = lax.linalg.qr(a, full_matrices=False)
    return [lax.linalg.triangular_solve(r, adjoint(q), left_side=True)]
