"""svd, svdvals, pinv and cond with their derivatives."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.interpreters import ad

from grads._core.kernel import Target
from grads._core.powers_of_two import times_real
from grads._kernels import select
from grads._kernels.reference.linalg import matrices as mx
from grads._kernels.reference.linalg.matrices import adjoint
from grads._rules.linalg import lu
from grads._rules.linalg.matrices import H, LinearKernel, MatrixKernel, Selected, matmul
from grads._rules.linalg.undefined import is_repeated, kink_marker, reciprocal, undefined_at

_Three = tuple[Array, Array, Array]


@jax.custom_jvp
def svdvals(a: Array) -> Array:
    return Selected("svd", (False, False, False))(a)[0]  # vectors, full, hermitian


# ds[i] = Re(u[i]ᴴ dA v[i]), which has no gap between singular values to divide by.
@svdvals.defjvp
def _svdvals_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    u, s, vh = svd(*primals, False)
    ds = (u.conj() * matmul(*tangents, H(vh))).real.sum(-2)
    return s, ds * kink_marker(s, _is_degenerate(s, *primals))


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def svd(a: Array, full: bool) -> _Three:
    s, u, vh = Selected("svd", (True, full, False))(a)
    return u, s, vh


@svd.defjvp
def _svd_jvp(full: bool, primals: tuple[Array], tangents: tuple[Array]) -> tuple[_Three, _Three]:
    (a,), (da,) = primals, tangents
    u, s, vh = svd(a, full)
    if a.shape[-2] >= a.shape[-1]:
        du, ds, dv = _tall_svd_tangents(u, s, adjoint(vh), da)
    else:
        dv, ds, du = _tall_svd_tangents(adjoint(vh), s, u, adjoint(da))
    return (u, s, vh), (du, ds, adjoint(dv))


# With P = Uᴴ dA V, dU = U Ω and dV = V Ψ for skew-Hermitian Ω and Ψ, and P = Ω S + dS - S Ψ. So
#     Ω + Ψ = (P + Pᴴ) / (s[j] - s[i])    and    Ω - Ψ = (P - Pᴴ) / (s[j] + s[i]),
# in which no singular value is squared. The diagonal of Ω + Ψ is a free phase, taken as 0.
# Outside the span of U, dU = dA V / s; and the extra columns of a full U stay orthogonal to U.
def _tall_svd_tangents(whole_u: Array, s: Array, v: Array, da: Array) -> _Three:
    m, n = da.shape[-2:]
    u, extra = whole_u[..., :n], whole_u[..., n:]
    da_v = matmul(da, v)
    p = matmul(H(u), da_v)
    is_diagonal = mx.iota_like(p, -2) == mx.iota_like(p, -1)
    ds = jnp.where(is_diagonal, p.real, 0).sum(-2) * kink_marker(s, _is_degenerate(s, da))

    row, column = s[..., None], s[..., None, :]
    symmetric = (p + adjoint(p)) * (reciprocal(column - row) / 2)
    skew = (p - adjoint(p)) * reciprocal(column / 2 + row / 2) / 4
    is_degenerate = _is_degenerate(s, p)[..., None, :]
    dv = undefined_at(is_degenerate, matmul(v, symmetric - skew))
    if m == n:
        return undefined_at(is_degenerate, matmul(u, symmetric + skew)), ds, dv

    scale, is_null = reciprocal(column), column == 0
    du = matmul(u, symmetric + skew - p * scale) + da_v * scale
    parts = [undefined_at(_is_degenerate(s, da)[..., None, :], du)]
    if whole_u.shape[-1] != n:  # two or more extra columns share the singular value 0
        is_shared = is_null.any(-1, keepdims=True) | (m - n > 1)
        parts.append(undefined_at(is_shared, -matmul(u, matmul(H(du), extra))))
    return jnp.concatenate(parts, -1), ds, dv


def _is_degenerate(s: Array, a: Array) -> Array:
    """Which singular values do not fix their vectors, in a matrix of the shape and dtype of `a`."""
    is_real_square = not jnp.iscomplexobj(a) and a.shape[-2] == a.shape[-1]
    return is_repeated(s) if is_real_square else is_repeated(s) | (s == 0)


@partial(jax.custom_jvp, nondiff_argnums=(2,))
def pinv(a: Array, cutoff: Array, hermitian: bool) -> list[Array]:
    """The pseudo-inverse of square or tall matrices of scale 1, and how many values it drops.

    The cutoffs are shaped (*batch, 1), and the counts (*batch, 1, 1).
    """
    return Selected("pinv", (hermitian,))(a, lax.stop_gradient(cutoff))


# If the dropped values are 0, dX = W = -X dA X + X Xᴴ dAᴴ (I - A X) + (I - X A) dAᴴ Xᴴ X. The
# products are grouped so that none is larger than A.
@pinv.defjvp
def _pinv_jvp(
    hermitian: bool, primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[list[Array], list[Array]]:
    a, da = primals[0], tangents[0]
    x, dropped = pinv(*primals, hermitian)
    x_da, gram, x_a = matmul(x, da), matmul(x, H(x)), matmul(x, a)
    outside = matmul(gram, H(da))
    inside = matmul(mx.identity_like(x_a) - x_a, H(x_da)) - x_da - matmul(outside, a)
    (dx,) = _TruncatedTangent()(a, matmul(inside, x) + outside, x, dropped)
    return [x, dropped], [dx, jnp.zeros_like(dropped)]


@dataclass(frozen=True)
class _TruncatedTangent(LinearKernel):
    """The tangent dX of a truncated inverse, given A, W, X and the number of dropped values.

    With R = A - A X A, the part of A that was dropped, dX = W + X dXᴴ Rᴴ + Rᴴ dXᴴ X. In the bases
    of the SVD this couples entries [i, j] and [j, i], where one value is kept and the other is
    dropped, by the ratio of the two. Higher derivatives come from the equation and not from the
    SVD, so values may repeat on either side of the cutoff.
    """

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        a, w, _, dropped = args

        def coupled() -> Array:
            s, u, vh = select.run("svd", target, a, True, False, False)
            is_kept = mx.iota_like(vh, -2).astype(s.dtype) < a.shape[-1] - dropped
            ratio = jnp.where(is_kept & ~is_kept.mT, s[..., None, :] / s[..., None], 0)
            ratio += ratio.mT
            b = matmul(vh, w, u)
            change = (ratio * b + adjoint(b)) * (ratio / ((1 - ratio) * (1 + ratio)))
            return jnp.where(dropped > 0, w + matmul(H(vh), change, H(u)), w)

        return [lax.cond(dropped.any(), coupled, lambda: w)]

    def jvp(self, args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        (a, _, x, dropped), (result,) = args, self(*args)

        def coupling(a: Array, x: Array) -> Array:
            rest = adjoint(jnp.where(dropped > 0, a - matmul(a, matmul(x, a)), 0))
            return matmul(x, H(result), rest) + matmul(rest, H(result), x)

        da, dw, dx = map(ad.instantiate_zeros, tangents[:3])
        if not isinstance(tangents[0], ad.Zero):
            dw += jax.jvp(coupling, (a, x), (da, dx))[1]
        return [result], self(a, dw, x, dropped)

    # The map from W to dX is self-adjoint, and a transpose is the conjugate of an adjoint.
    def transpose(self, cotangents: Sequence[Any], args: Sequence[Any]) -> Sequence[Any]:
        a, _, *rest = args
        (w,) = self(a, ad.instantiate_zeros(cotangents[0]).conj(), *rest)
        return [None, w.conj(), None, None]


def cond(p: float | str, a: Array) -> Array:
    """‖A‖ ‖A⁻¹‖, which does not depend on the scale of A, so it is found at scale 1."""
    a = times_real(a, mx.unit_scale(a))
    if p in (2, -2, "nuc"):
        s = svdvals(a)
        is_singular = s[..., -1] == 0
        if p == -2:
            return s[..., -1] / jnp.where(s[..., 0] == 0, 1, s[..., 0])
        s = jnp.where(is_singular[..., None], 1, s)
        value = s[..., 0] / s[..., -1] if p == 2 else s.sum(-1) * (1 / s).sum(-1)
        return jnp.where(is_singular, jnp.inf, value)
    (inverse,) = _InverseOrZero()(a)
    # This sum decides what is NaN, which the `max` or `min` of a norm can skip in JAX 0.10.
    size = mx.over_matrix(mx.sum_along, _absolute(inverse))
    is_regular = size > 0
    a, inverse = (jnp.where(is_regular[..., None, None], x, 1) for x in (a, inverse))
    return jnp.where(is_regular, _norm(p, a) * _norm(p, inverse), size + jnp.inf)


@dataclass(frozen=True)
class _InverseOrZero(MatrixKernel):
    """The inverse, or zeros for a singular matrix, whose NaNs would set off `jax.debug_nans`."""

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        (inverse,) = select.run("eliminate", target, *args, None, "inverse")
        is_finite, is_regular = (
            jnp.isfinite(mx.over_matrix(mx.sum_along, abs(x))) for x in (*args, inverse)
        )
        return [jnp.where((is_finite & ~is_regular)[..., None, None], 0, inverse)]

    def jvp(self, args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        (inverse,) = self(*args)
        return [inverse], [lu.inverse_tangent(inverse, *tangents)]


def _absolute(a: Array) -> Array:
    """|a|, with a derivative of 0 at 0, where JAX's is 1."""
    return jnp.where(a == 0, 0, abs(a))


def _norm(p: float | str, a: Array) -> Array:
    if isinstance(p, str):
        scale = mx.unit_scale(a)
        return mx.frobenius(times_real(a, scale)) / scale[..., 0, 0]
    sums = mx.sum_along(_absolute(a), -2 if abs(p) == 1 else -1)
    return sums.max(-1) if p > 0 else sums.min(-1)
