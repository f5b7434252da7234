"""The polar decomposition. Its derivatives divide by sums of singular values, never by gaps."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.interpreters import ad

from grads._core.kernel import Target
from grads._core.powers_of_two import times_real
from grads._kernels.reference.linalg import matrices as mx
from grads._rules.linalg.lu import det
from grads._rules.linalg.matrices import H, MatrixKernel, Selected, matmul
from grads._rules.linalg.solve import solve


def polar(a: Array, proper: bool) -> list[Array]:
    unit = times_real(a, mx.unit_scale(a))  # U does not depend on the scale
    is_tall = a.shape[-2] >= a.shape[-1]
    u = _isometry(unit, proper)[0] if is_tall else _isometry(unit.mT, proper)[0].mT
    return [u, _stretch(u, a)]


def _stretch(u: Array, a: Array) -> Array:
    half = matmul(H(u), a) / 2
    return half + mx.adjoint(half)


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def _isometry(a: Array, proper: bool) -> list[Array]:
    """U of a square or tall matrix; then the eigenvalues of P and Vh, which have no derivative."""
    s, w, vh = Selected("svd", (True, False, False))(a)
    if proper:  # the nearest rotation reverses the direction of the least singular value
        is_reflection = det(matmul(w, vh))[0][..., None] < 0
        is_reversed = is_reflection & (mx.iota_like(s, -1) == s.shape[-1] - 1)
        s, w = jnp.where(is_reversed, -s, s), jnp.where(is_reversed[..., None, :], -w, w)
    return [matmul(w, vh), s, vh]


# Ω = Uᴴ dU is skew-Hermitian, and dP is Hermitian, so P Ω + Ω P = Uᴴ dA - dAᴴ U.
# Outside the span of U, dU = dA P⁻¹.
@_isometry.defjvp
def _isometry_jvp(proper: bool, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Any, Any]:
    (a,), (da,) = primals, tangents
    u, s, vh = _isometry(a, proper)
    p, inside = _stretch(u, a), matmul(H(u), da)
    du = matmul(u, *_Lyapunov()(p, inside - mx.adjoint(inside), s, vh))
    if a.shape[-2] > a.shape[-1]:
        du += solve(p.mT, (da - matmul(u, inside)).mT).mT
    return [u, s, vh], [du, jnp.zeros_like(s), jnp.zeros_like(vh)]


class _Lyapunov(MatrixKernel):
    """X with P X + X P = C, given P, a skew-Hermitian C, and P's eigenvalues and Vh.

    Higher derivatives come from the equation and not from the vectors, so values may repeat.
    """

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        _, c, s, vh = args
        sums = s[..., None] + s[..., None, :]
        if not jnp.iscomplexobj(c):  # the diagonal of C is 0, so one value of P may be 0 too
            sums = jnp.where(mx.iota_like(c, -2) == mx.iota_like(c, -1), jnp.inf, sums)
        return [matmul(H(vh), times_real(matmul(vh, c, H(vh)), 1 / sums), vh)]

    def jvp(self, args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        (p, _, *basis), (dp, dc), (x,) = args, tangents[:2], self(*args)
        dc = ad.instantiate_zeros(dc)
        if not isinstance(dp, ad.Zero):
            dc -= matmul(dp, x) + matmul(x, dp)
        return [x], self(p, dc, *basis)

    def transpose(self, cotangents: Sequence[Any], args: Sequence[Any]) -> Sequence[Any]:
        p, _, s, vh = args
        (c,) = self(p.conj(), ad.instantiate_zeros(cotangents[0]), s, vh.conj())
        return [None, c, None, None]
