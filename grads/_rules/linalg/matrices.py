"""Kernels on batches of matrices, and their product at full precision."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.interpreters import ad

from grads._core.kernel import BatchDims, Kernel, Target
from grads._kernels import select
from grads._kernels.reference.linalg import matrices


@dataclass(frozen=True)
class MatrixKernel(Kernel):
    """A kernel whose operands and results all start with the same batch axes."""

    def batch(self, args: Sequence[Array], dims: BatchDims) -> tuple[Sequence[Array], BatchDims]:
        results = self(*leading_batch(args, dims))
        return results, (0,) * len(results)


@dataclass(frozen=True)
class Selected(MatrixKernel):
    """The kernel that has this name in the table. Its static options follow the operands."""

    name: str
    options: tuple[Any, ...] = ()

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        return jax.tree.leaves(select.run(self.name, target, *args, *self.options))


@dataclass(frozen=True)
class LinearKernel(MatrixKernel):
    """A kernel linear in its second operand. A batch axis of all the others may have size 1."""

    def batch(self, args: Sequence[Array], dims: BatchDims) -> tuple[Sequence[Array], BatchDims]:
        a, b, *rest = args
        if dims[1] is None or dims.count(None) < len(dims) - 1:
            return super().batch(args, dims)
        return self(a[None], jnp.moveaxis(b, dims[1], 0), *(x[None] for x in rest)), (0,)


def leading_batch(args: Sequence[Array], dims: BatchDims) -> Sequence[Array]:
    """The operands with a `vmap` batch as their first axis, repeated where they lack it."""
    size = next(x.shape[dim] for x, dim in zip(args, dims, strict=True) if dim is not None)
    return jax.vmap(lambda *xs: xs, dims, axis_size=size)(*args)


def matmul(*factors: Array) -> Array:
    """The product of batches of matrices, from left to right."""
    return reduce(_product, factors)


def _product(a: Array, b: Array) -> Array:
    return (
        _Product("matmul")(a, b)[0]
        if select.linalg.is_small_product(a, b)
        else matrices.matmul(a, b)
    )


class _Product(Selected):
    def jvp(self, args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        (a, b), (da, db) = args, tangents
        terms = [matmul(*pair) for pair in ((da, b), (a, db)) if ad.Zero not in map(type, pair)]
        return self(a, b), [reduce(lax.add, terms)]

    def transpose(self, cotangents: Sequence[Any], args: Sequence[Any]) -> Sequence[Any]:
        (a, b), cotangent = args, ad.instantiate_zeros(cotangents[0])
        if ad.is_undefined_primal(a):
            return [matmul(cotangent, b.mT), None]
        return [None, matmul(a.mT, cotangent)]
