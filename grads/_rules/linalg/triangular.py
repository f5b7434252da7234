"""cholesky and qr with their derivatives."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from grads._kernels.reference.linalg import matrices as mx
from grads._kernels.reference.linalg.triangular import Triangle
from grads._rules.linalg.matrices import H, Selected, matmul
from grads._rules.linalg.padding import ignoring_unused
from grads._rules.linalg.solve import solve, solve_triangular


@jax.custom_jvp
def cholesky(a: Array) -> Array:
    return Selected("cholesky")(a)[0]


# L⁻¹ dA L⁻ᴴ = L⁻¹ dL + (L⁻¹ dL)ᴴ, whose first term is lower triangular.
@cholesky.defjvp
def _cholesky_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    factor = cholesky(*primals)
    left = solve_triangular(factor, mx.hermitian(*tangents), Triangle(True))
    both = solve_triangular(factor.conj(), left, Triangle(True, on_right=True), transposed=True)
    below = mx.iota_like(both, -2) - mx.iota_like(both, -1)
    return factor, matmul(
        factor, jnp.where(below > 0, both, jnp.where(below == 0, both.real / 2, 0))
    )


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def qr(a: Array, full: bool) -> list[Array]:
    return Selected("qr", (full,))(a)


# With X = dA R⁻¹, Qᴴ X = Qᴴ dQ + dR R⁻¹: a skew-Hermitian matrix plus an upper triangular one.
# The leading square of a wide matrix fixes Q.
@qr.defjvp
def _qr_jvp(full: bool, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Any, Any]:
    (da,), results = tangents, qr(*primals, full)
    m, n = da.shape[-2:]
    q, r = results[0][..., :n], results[1][..., :n, :]
    x = solve_triangular(r[..., :m], da[..., :m], Triangle(False, on_right=True))
    both = matmul(H(q), x)
    above = mx.iota_like(both, -1) - mx.iota_like(both, -2)
    upper = jnp.where(above > 0, both + mx.adjoint(both), jnp.where(above == 0, both.real, 0))
    dq = x - matmul(q, upper)
    if m < n:
        return results, [dq, jnp.triu(matmul(H(q), da) - matmul(both - upper, r))]
    dr = matmul(upper, r)
    if full and m > n:
        dq = jnp.concatenate([dq, jax.jvp(ignoring_unused(_completion), (q,), (dq,))[1]], -1)
        dr = jnp.pad(dr, [(0, 0)] * (dr.ndim - 2) + [(0, m - n), (0, 0)])
    return results, [dq, dr]


def _completion(q: Array) -> Array:
    """The further columns of Householder's Q, less those of I. Its first columns determine them."""
    n, moved = q.shape[-1], mx.identity_like(q) - q
    return matmul(moved, solve(mx.adjoint(moved[..., :n, :]), mx.adjoint(q[..., n:, :])))
