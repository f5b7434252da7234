"""inv, det and slogdet. A value and its gradient share one factorisation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.interpreters import ad

from grads._core.kernel import BatchDims, Target
from grads._kernels import select
from grads._kernels.reference.linalg import cofactors, matrices
from grads._rules.linalg.matrices import MatrixKernel, Selected, leading_batch, matmul

_One = tuple[Array]


def _eliminate(a: Array, scalar: str | None, matrix: str | None) -> list[Array]:
    return Selected("eliminate", (scalar, matrix))(a)


def _inner(a: Array, b: Array) -> Array:
    return (a * b).sum((-2, -1))


# A X = I gives dX = -X dA X.
def inverse_tangent(inverse: Array, da: Array) -> Array:
    return matmul(inverse, -da, inverse)


@jax.custom_jvp
def inv(a: Array) -> Array:
    return _eliminate(a, None, "inverse")[0]


@inv.defjvp
def _inv_jvp(primals: _One, tangents: _One) -> tuple[Array, Array]:
    inverse = inv(*primals)
    return inverse, inverse_tangent(inverse, *tangents)


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def slogdet(a: Array, with_gradient: bool = False) -> list[Array]:
    return _eliminate(a, "slogdet", "inverse_transposed" if with_gradient else None)


# d log det A = tr(A⁻¹ dA). Its real part moves log |det A| and its imaginary part turns the sign.
@slogdet.defjvp
def _slogdet_jvp(with_gradient: bool, primals: _One, tangents: _One) -> tuple[Any, Any]:
    sign, logarithm, transposed = results = slogdet(*primals, True)
    trace = _inner(transposed, *tangents)
    growth = trace.real.astype(trace.dtype)
    turn = (trace - growth) * sign if jnp.iscomplexobj(sign) else jnp.zeros_like(sign)
    if not with_gradient:
        return [sign, logarithm], [turn, growth]
    return results, [turn, growth, inverse_tangent(transposed, tangents[0].mT)]


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def det(a: Array, with_gradient: bool = False) -> list[Array]:
    return _eliminate(a, "det", "cofactor" if with_gradient else None)


# det A is linear in each entry, and the coefficient is that entry's cofactor.
@det.defjvp
def _det_jvp(with_gradient: bool, primals: _One, tangents: _One) -> tuple[Any, Any]:
    value, cofactor = results = det(*primals, True)
    change = _inner(cofactor, *tangents)
    if not with_gradient:
        return [value], [change]
    return results, [change, *_CofactorDerivative()(*primals, *tangents)]


@dataclass(frozen=True)
class _CofactorDerivative(MatrixKernel):
    """The derivative of A's cofactor matrix along each further operand in turn.

    The directions have one shape, to which the batch of A broadcasts. A derivative of det is
    symmetric in its directions, so to transpose is to put the cotangent in the place of one.
    """

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        return [cofactors.cofactor_derivative(matrices.Dispatch(select.run, target), *args)]

    def batch(self, args: Sequence[Array], dims: BatchDims) -> tuple[Sequence[Array], BatchDims]:
        a, *directions = leading_batch(args, dims)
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
