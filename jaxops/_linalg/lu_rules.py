"""inv, det and slogdet with their derivatives. A value and its gradient share one factorisation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.interpreters import ad

from grads._core.kernel import BatchDims, Target
from jaxops._linalg.batch import MatrixKernel, with_leading_batch
from jaxops._linalg.diagonalise import cofactor_derivative
from jaxops._linalg.elimination import Eliminate
from jaxops._linalg.matmul import matmul

_One = tuple[Array]


def _inner(a: Array, b: Array) -> Array:
    return (a * b).sum((-2, -1))


# A X = I gives dX = -X dA X.
def inverse_tangent(inverse: Array, da: Array) -> Array:
    return matmul(inverse, -da, inverse)


@jax.custom_jvp
def inv(a: Array) -> Array:
    return Eliminate(matrix="inverse")(a)[0]


@inv.defjvp
def _inv_jvp(primals: _One, tangents: _One) -> tuple[Array, Array]:
    inverse = inv(*primals)
    return inverse, inverse_tangent(inverse, *tangents)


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
    return results, [turn, growth, inverse_tangent(transposed, tangents[0].mT)]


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
    return results, [_inner(cofactor, *tangents), *_CofactorDerivative()(*primals, *tangents)]


@dataclass(frozen=True)
class _CofactorDerivative(MatrixKernel):
    """The derivative of A's cofactor matrix along each further operand in turn.

    The directions have one shape, to which the batch of A broadcasts. A derivative of det is
    symmetric in its directions, so to transpose is to put the cotangent in the place of one.
    """

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        return [cofactor_derivative(args[0], args[1:])]

    def batch(self, args: Sequence[Array], dims: BatchDims) -> tuple[Sequence[Array], BatchDims]:
        a, *directions = with_leading_batch(args, dims)
        return self(args[0][None] if dims[0] is None else a, *directions), (0,)

    def transpose(self, cotangents: Sequence[Any], args: Sequence[Any]) -> Sequence[Any]:
        known = [x for x in args if not ad.is_undefined_primal(x)]
        (result,) = self(*known, ad.instantiate_zeros(cotangents[0]))
        return [result if ad.is_undefined_primal(x) else None for x in args]

    def jvp(self, args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        terms = []
        for i, tangent in enumerate(tangents):
            if not isinstance(tangent, ad.Zero):  # that of A is one more direction
                others = [*args[:i], *args[i + 1 :]] if i else args
                terms += self(*others, jnp.broadcast_to(tangent, args[1].shape))
        return self(*args), [reduce(lax.add, terms)]
