"""inv, det and slogdet with their derivatives. A value and its gradient share one factorisation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.interpreters import ad

from grads.kernel import Target
from jaxops._linalg.batch import OperatorKernel
from jaxops._linalg.diagonalise import Diagonalised
from jaxops._linalg.elimination import Eliminate
from jaxops._linalg.matmul import matmul

_One = tuple[Array]


def _inner(a: Array, b: Array) -> Array:
    return (a * b).sum((-2, -1))


# A X = I gives dX = -X dA X.
def _inverse_tangent(inverse: Array, da: Array) -> Array:
    return matmul(inverse, -da, inverse)


@jax.custom_jvp
def inv(a: Array) -> Array:
    return Eliminate(matrix="inverse")(a)[0]


@inv.defjvp
def _inv_jvp(primals: _One, tangents: _One) -> tuple[Array, Array]:
    inverse = inv(*primals)
    return inverse, _inverse_tangent(inverse, *tangents)


@jax.custom_jvp
def slogdet(a: Array) -> tuple[Array, Array]:
    sign, logarithm = Eliminate("slogdet")(a)
    return sign, logarithm


@jax.custom_jvp
def _slogdet_and_gradient(a: Array) -> list[Array]:
    return Eliminate("slogdet", "inverse_transposed")(a)


# d log det A = tr(A⁻¹ dA). Its real part moves log |det A| and its imaginary part turns the sign.
@_slogdet_and_gradient.defjvp
def _slogdet_and_gradient_jvp(primals: _One, tangents: _One) -> tuple[list[Array], list[Array]]:
    sign, _, transposed = results = _slogdet_and_gradient(*primals)
    trace = _inner(transposed, *tangents)
    growth = trace.real.astype(trace.dtype)
    turn = (trace - growth) * sign if jnp.iscomplexobj(sign) else jnp.zeros_like(sign)
    return results, [turn, growth, _inverse_tangent(transposed, tangents[0].mT)]


@slogdet.defjvp
def _slogdet_jvp(primals: _One, tangents: _One) -> tuple[Any, Any]:
    results, changes = _slogdet_and_gradient_jvp(primals, tangents)
    return tuple(results[:2]), tuple(changes[:2])


@jax.custom_jvp
def det(a: Array) -> Array:
    return Eliminate("det")(a)[0]


@jax.custom_jvp
def _det_and_cofactor(a: Array) -> list[Array]:
    return Eliminate("det", "cofactor")(a)


# det A is linear in each entry, and the coefficient is that entry's cofactor.
@det.defjvp
def _det_jvp(primals: _One, tangents: _One) -> tuple[Array, Array]:
    value, cofactor = _det_and_cofactor(*primals)
    return value, _inner(cofactor, *tangents)


@_det_and_cofactor.defjvp
def _det_and_cofactor_jvp(primals: _One, tangents: _One) -> tuple[list[Array], list[Array]]:
    _, cofactor = results = _det_and_cofactor(*primals)
    return results, [_inner(cofactor, *tangents), *_DetHessian()(*primals, *tangents)]


@dataclass(frozen=True)
class _DetHessian(OperatorKernel):
    """The Hessian of det at A, applied to E. It is symmetric, so it is its own transpose."""

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        a, e = args
        return [Diagonalised.of(a).cofactor_tangent(e)]

    def transpose(self, cotangents: Sequence[Any], args: Sequence[Any]) -> Sequence[Any]:
        return [None, *self(args[0], ad.instantiate_zeros(cotangents[0]))]

    # Third and higher derivatives come from differentiating det(A) A⁻ᵀ, and need a regular A.
    def jvp(self, args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        (a, e), (da, de) = args, tangents

        def through_inverse(a: Array) -> Array:
            whole = jnp.broadcast_to(a, e.shape)
            return jax.jvp(lambda a: det(a)[..., None, None] * inv(a).mT, (whole,), (e,))[1]

        terms = [] if isinstance(de, ad.Zero) else self(a, de)
        if not isinstance(da, ad.Zero):
            terms.append(jax.jvp(through_inverse, (a,), (da,))[1])
        return self(a, e), [reduce(lax.add, terms)]
