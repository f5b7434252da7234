"""Matrix products at full precision. XLA's batched dot is slow on small matrices."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.interpreters import ad

from grads._core.kernel import Target
from jaxops._linalg.batch import MatrixKernel, is_vectorised, is_within
from jaxops._linalg.lanes import settled

LARGEST_SUMMED = 12


def matmul(*factors: Array) -> Array:
    """The product of batches of matrices, from left to right."""
    return reduce(_product, factors)


def adjoint(a: Array) -> Array:
    return a.mT.conj()


def _product(a: Array, b: Array) -> Array:
    is_small = is_within(LARGEST_SUMMED, a) and is_within(LARGEST_SUMMED, b)
    return _SmallProduct()(a, b)[0] if is_small and a.shape[:-2] == b.shape[:-2] else _dot(a, b)


def _dot(a: Array, b: Array) -> Array:
    return jnp.matmul(a, b, precision=lax.Precision.HIGHEST)


@dataclass(frozen=True)
class _SmallProduct(MatrixKernel):
    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        a, b = args
        if not is_vectorised(target, LARGEST_SUMMED, a):
            return [_dot(a, b)]
        terms = [a[..., k : k + 1] * b[..., k : k + 1, :] for k in range(a.shape[-1])]
        return [settled(reduce(lax.add, terms)) if len(terms) > 1 else terms[0]]

    def jvp(self, args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        (a, b), (da, db) = args, tangents
        terms = [matmul(*pair) for pair in ((da, b), (a, db)) if ad.Zero not in map(type, pair)]
        return self(a, b), [reduce(lax.add, terms)]

    def transpose(self, cotangents: Sequence[Any], args: Sequence[Any]) -> Sequence[Any]:
        (a, b), cotangent = args, ad.instantiate_zeros(cotangents[0])
        if ad.is_undefined_primal(a):
            return [matmul(cotangent, b.mT), None]
        return [None, matmul(a.mT, cotangent)]
