"""The kernels of svd, eigh and pinv."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array, lax

from grads._core.powers_of_two import times_real
from grads._kernels.reference.dispatch import Dispatch
from grads._kernels.reference.linalg import matrices as mx
from grads._kernels.reference.linalg.matrices import adjoint, frobenius
from grads._kernels.reference.linalg.triangular import Triangle


def svd(run: Dispatch, a: Array, vectors: bool, full: bool, hermitian: bool) -> list[Array]:
    """S, then U and Vh if `vectors`. For a `hermitian` matrix, S may be signed and unsorted."""

    def by_library(a: Array) -> Sequence[Array]:
        if hermitian:
            return lax.linalg.eigh(a)[::-1]
        if not vectors:
            return [lax.linalg.svd(a, full_matrices=False, compute_uv=False)]
        u, s, vh = lax.linalg.svd(a, full_matrices=full)
        return [s, u, vh]

    # These routines iterate, and can hang on infinite entries.
    is_finite = jnp.isfinite(a).all((-2, -1), keepdims=True)
    s, *bases = run("library_call", "svd", by_library, jnp.where(is_finite, a, 0))
    bases = [jnp.where(is_finite, x, jnp.nan) for x in bases]
    s = jnp.where(is_finite[..., 0], s, jnp.nan)
    return [s, *bases, adjoint(bases[0])] if hermitian else [s, *bases]


def eigh(run: Dispatch, a: Array, vectors: bool) -> list[Array]:
    """The eigenvalues of the lower triangle, ascending; then V if `vectors`."""
    return svd(run, mx.hermitian(a), True, False, True)[: 1 + vectors]


def pinv(run: Dispatch, a: Array, cutoff: Array, hermitian: bool) -> list[Array]:
    s, u, vh = run("svd", a, True, False, hermitian)
    # Either all of s is NaN or none is, so it does not matter if `max` skips NaN.
    is_dropped = abs(s) <= cutoff * abs(s).max(-1, keepdims=True)
    reciprocals = jnp.where(is_dropped, 0, 1 / s)
    x = run.matmul(times_real(adjoint(vh), reciprocals[..., None, :]), adjoint(u))
    return [x, is_dropped.sum(-1, cutoff.dtype)[..., None, None]]


def pinv_if_full_rank(run: Dispatch, a: Array, cutoff: Array, hermitian: bool) -> list[Array]:
    """A⁻¹ or R⁻¹ Qᴴ where a bound on the condition number shows full rank; elsewhere `pinv`."""
    if a.shape[-2] == a.shape[-1]:
        (inverse,) = run("eliminate", a, None, "inverse")
    else:
        q, r = run("qr", a, False)
        inverse = run("solve_triangular", r, adjoint(q), False, Triangle(is_lower=False))
    # The inverse, and so the bound, is only trusted well short of 1 / eps.
    least = jnp.maximum(cutoff[..., 0], 4 * jnp.finfo(a.dtype).eps)
    bound = jnp.sqrt(frobenius(run.matmul(adjoint(a), a))) * frobenius(inverse)
    is_reliable = (2 * bound * least < 1)[..., None, None]
    results = [inverse, jnp.zeros_like(is_reliable, cutoff.dtype)]

    def with_fallback() -> list[Array]:
        pairs = zip(results, pinv(run, a, cutoff, hermitian), strict=True)
        return [jnp.where(is_reliable, *pair) for pair in pairs]

    return lax.cond(is_reliable.all(), lambda: results, with_fallback)
