"""Products and running products of floats.

Values and first derivatives keep an exponent apart, so they are right wherever the dtype can hold
them. Higher derivatives are those of JAX's tree of plain products. None divides by a zero.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.core import ShapedArray
from jax.interpreters import ad

from grads._core.kernel import Target
from grads._core.powers_of_two import ScaledFloat, ldexp
from grads._core.precision import widen, widened_dtype
from grads._kernels import select
from grads._rules.scans import AlongAxis, LinearInLast, like, no_tangent


def _reduced(x: ShapedArray, axis: int) -> tuple[int, ...]:
    return (*x.shape[:axis], 1, *x.shape[axis + 1 :])


@dataclass(frozen=True)
class _Derivative(LinearInLast):
    """Takes x, the mantissas and exponents of its products, and a tangent or a cotangent."""

    def plain_product(self, x: Array) -> Array:
        raise NotImplementedError

    def jvp(self, args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        def plainly(x: Array) -> Array:
            if self.transposed:
                return jax.vjp(self.plain_product, x)[1](widen(args[-1]))[0]
            return jax.jvp(self.plain_product, [x], [widen(args[-1])])[1]

        (result,), terms = self(*args), []
        if not isinstance(tangents[-1], ad.Zero):
            terms += self(*args[:-1], tangents[-1])
        if not isinstance(tangents[0], ad.Zero):
            curvature = jax.jvp(plainly, [widen(args[0])], [widen(tangents[0])])[1]
            terms.append(curvature.astype(result.dtype))
        return [result], [sum(terms[1:], terms[0]) if terms else no_tangent(result)]


@dataclass(frozen=True)
class _RunningDerivative(_Derivative):
    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        step = "product_adjoint" if self.transposed else "product_tangent"
        return [self.scan(target, step, *args, reverse=self.transposed)[0].astype(args[0].dtype)]

    def plain_product(self, x: Array) -> Array:
        return jnp.cumprod(x, self.axis)


@dataclass(frozen=True)
class _RunningProduct(AlongAxis):
    """If it `saves`, it also gives the mantissa and exponent of the product before each element."""

    saves: bool = False

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        value, *saved = self.scan(target, "product", *args, results=3 if self.saves else 1)
        return value.astype(args[0].dtype), *saved

    def result_types(self, *types: ShapedArray) -> Sequence[Any]:
        x, working = types[0], widened_dtype(types[0].dtype)
        return [like(x), *[like(x, working), like(x, jnp.finfo(working).dtype)] * self.saves]

    def jvp(self, args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        value, *saved = replace(self, saves=True)(*args)
        moved = _RunningDerivative(self.axis)(*args, *saved, ad.instantiate_zeros(tangents[0]))
        kept = saved if self.saves else []
        return [value, *kept], [*moved, *map(no_tangent, kept)]


def cumprod(axis: int, x: Array) -> Array:
    return _RunningProduct(axis)(x)[0]


@dataclass(frozen=True)
class _TotalDerivative(_Derivative):
    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        x, mantissa, exponent, vector = args
        factors = x if self.transposed else widen(x)  # the terms of a sum are not rounded
        call = self.axis, ScaledFloat(mantissa, exponent), widen(vector), factors
        terms = select.run("other_factors", target, *call)
        return [(terms if self.transposed else terms.sum(self.axis, keepdims=True)).astype(x.dtype)]

    def result_types(self, *types: ShapedArray) -> Sequence[Any]:
        return [like(types[0] if self.transposed else types[1], types[0].dtype)]

    def plain_product(self, x: Array) -> Array:
        return x.prod(self.axis, keepdims=True)


@dataclass(frozen=True)
class _Product(AlongAxis):
    """The product, its mantissa and its exponent."""

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        total = select.run("product", target, self.axis, *args)
        return ldexp(*total).astype(args[0].dtype), *total

    def result_types(self, *types: ShapedArray) -> Sequence[Any]:
        (x,) = types
        dtypes = x.dtype, widened_dtype(x.dtype), "int32"
        return [like(x, dtype, shape=_reduced(x, self.axis)) for dtype in dtypes]

    def jvp(self, args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        value, *saved = self(*args)
        moved = _TotalDerivative(self.axis)(*args, *saved, ad.instantiate_zeros(tangents[0]))
        return [value, *saved], [*moved, *map(no_tangent, saved)]


def prod(axis: int, x: Array) -> Array:
    """The axis is kept."""
    return _Product(axis)(x)[0]
