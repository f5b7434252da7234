"""Kernels on batches of matrices, and their product at full precision."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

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


class Transposed(NamedTuple):
    """A factor of `matmul` that is read transposed, which spares a pass over it."""

    matrix: Array


def H(a: Array) -> Transposed:
    """Aᴴ, as a factor."""
    return Transposed(a.conj())


def matmul(*factors: Array | Transposed) -> Array:
    """The product of two or three batches of matrices, from left to right."""
    transposed = tuple(isinstance(x, Transposed) for x in factors)
    arrays = jax.tree.leaves(factors)
    if select.linalg.are_small_and_alike(*arrays):
        return _Product(transposed)(*arrays)[0]
    return matrices.matmul(transposed, *arrays)


@dataclass(frozen=True)
class _Product(MatrixKernel):
    transposed: tuple[bool, ...]

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        return [select.run("matmul", target, self.transposed, *args)]

    def jvp(self, args: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        moving = [k for k, dx in enumerate(tangents) if not isinstance(dx, ad.Zero)]
        terms = [self(*args[:k], tangents[k], *args[k + 1 :])[0] for k in moving]
        return self(*args), [reduce(lax.add, terms)]

    # The cotangent of X in L X R is Lᵀ G Rᵀ, which is the transpose of R Gᵀ L.
    def transpose(self, cotangents: Sequence[Any], args: Sequence[Any]) -> Sequence[Any]:
        k = [*map(ad.is_undefined_primal, args)].index(True)
        factors = list(zip(self.transposed, args, strict=True))
        chain = [*factors[k + 1 :], (True, ad.instantiate_zeros(cotangents[0])), *factors[:k]]
        if not self.transposed[k]:
            chain = [(not transposed, x) for transposed, x in reversed(chain)]
        transposed, arrays = zip(*chain, strict=True)
        (result,) = _Product(transposed)(*arrays)
        return [result if place == k else None for place in range(len(args))]
