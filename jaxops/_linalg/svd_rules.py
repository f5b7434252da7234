"""svd, svdvals and pinv with their derivatives."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.interpreters import ad

from grads.kernel import Target
from jaxops._linalg.batch import MatrixKernel
from jaxops._linalg.lanes import identity_like, positions
from jaxops._linalg.matmul import adjoint, matmul
from jaxops._linalg.singular import Decompose, PseudoInvert

_Three = tuple[Array, Array, Array]


@jax.custom_jvp
def svdvals(a: Array) -> Array:
    return Decompose(vectors=False)(a)[0]


# ds[i] = Re(u[i]ᴴ dA v[i]), which has no gap between singular values to divide by.
@svdvals.defjvp
def _svdvals_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    u, s, vh = svd(*primals, False)
    return s, (u.conj() * matmul(*tangents, adjoint(vh))).real.sum(-2)


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def svd(a: Array, full: bool) -> _Three:
    s, u, vh = Decompose(vectors=True, full=full)(a)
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
    p = matmul(adjoint(u), da_v)
    is_diagonal = positions(p, -2) == positions(p, -1)
    ds = jnp.where(is_diagonal, p.real, 0).sum(-2)

    row, column = s[..., None], s[..., None, :]
    symmetric = (p + adjoint(p)) * (_reciprocal(column - row) / 2)
    skew = (p - adjoint(p)) * _reciprocal(column / 2 + row / 2) / 4
    is_repeated = ((row == column) & ~is_diagonal).any(-2, keepdims=True)
    is_free = is_repeated | (column == 0) if jnp.iscomplexobj(p) else is_repeated
    dv = _undefined_at(is_free, matmul(v, symmetric - skew))
    if m == n:
        return _undefined_at(is_free, matmul(u, symmetric + skew)), ds, dv

    scale, is_null = _reciprocal(column), column == 0
    du = matmul(u, symmetric + skew - p * scale) + da_v * scale
    parts = [_undefined_at(is_free | is_null, du)]
    if whole_u.shape[-1] != n:  # two or more extra columns share the singular value 0
        is_shared = is_null.any(-1, keepdims=True) | (m - n > 1)
        parts.append(_undefined_at(is_shared, -matmul(u, matmul(adjoint(du), extra))))
    return jnp.concatenate(parts, -1), ds, dv


def _reciprocal(x: Array) -> Array:
    """1 / x, or 0 at 0."""
    return jnp.where(x == 0, 0, 1 / jnp.where(x == 0, 1, x))


def _undefined_at(columns: Array, tangent: Array) -> Array:
    return _Undefined(transposed=False)(columns, tangent)[0]


@dataclass(frozen=True)
class _Undefined(MatrixKernel):
    """Make NaN of the tangents of some columns, and of their cotangents unless those are 0.

    A product with NaN would also spoil a loss that does not depend on these columns.
    """

    transposed: bool

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        is_undefined, x = args
        return [jnp.where(is_undefined & (x != 0) if self.transposed else is_undefined, jnp.nan, x)]

    def jvp(self, args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        return self(*args), self(args[0], ad.instantiate_zeros(tangents[1]))

    def transpose(self, cotangents: Sequence[Any], args: Sequence[Any]) -> Sequence[Any]:
        if isinstance(cotangents[0], ad.Zero):
            return [None, None]
        return [None, *_Undefined(not self.transposed)(args[0], cotangents[0])]


@partial(jax.custom_jvp, nondiff_argnums=(2,))
def pinv(a: Array, cutoff: Array, hermitian: bool) -> Array:
    """The pseudo-inverse of matrices with no more columns than rows."""
    return PseudoInvert(hermitian)(a, lax.stop_gradient(cutoff))[0]


# At constant rank, dX = -X dA X + X Xᴴ dAᴴ (I - A X) + (I - X A) dAᴴ Xᴴ X. The products are
# grouped so that none is larger than A.
@pinv.defjvp
def _pinv_jvp(
    hermitian: bool, primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    a, da = primals[0], tangents[0]
    x = pinv(*primals, hermitian)
    x_da, gram, x_a = matmul(x, da), matmul(x, adjoint(x)), matmul(x, a)
    outside = matmul(gram, adjoint(da))
    inside = matmul(identity_like(x_a) - x_a, adjoint(x_da)) - x_da - matmul(outside, a)
    return x, matmul(inside, x) + outside
