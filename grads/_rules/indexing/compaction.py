"""Packing by a mask and spreading by it, which are each other's transposes.

The indices of these kernels are a mask, which ends on the data's axis, and how many of each row's
true entries count. That limit also ties a result and its gradient to the check of the count.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import jax.numpy as jnp
from jax import Array

from grads._core.kernel import BatchDims, Kernel, Target, batch_first
from grads._core.linear import Indices, Linear
from grads._core.points import Shape
from grads._kernels import select
from grads._kernels.reference.compaction import with_inner_axes


@dataclass(frozen=True)
class Compress(Linear):
    """The picked entries of the operand, cut or zero-padded to `size`."""

    size: int

    def forward(self, target: Target, indices: Indices, operands: Sequence[Array]) -> Array:
        return select.run("compress", target, *indices, self.size, *operands)

    def backward(
        self, target: Target, indices: Indices, shapes: Sequence[Shape], cotangent: Array
    ) -> Sequence[Array]:
        return [select.run("expand", target, *indices, None, False, cotangent)]

    def batched(self, size: int) -> Self:
        return self


@dataclass(frozen=True)
class Expand(Linear):
    """Operands `x` and `packed`, whose entries, and then zeros, replace the picked ones of `x`."""

    arity = 2

    def forward(self, target: Target, indices: Indices, operands: Sequence[Array]) -> Array:
        x, packed = operands
        return select.run("expand", target, *indices, x, target.operand_is_kept, packed)

    def backward(
        self, target: Target, indices: Indices, shapes: Sequence[Shape], cotangent: Array
    ) -> Sequence[Array]:
        mask, zero = indices[0], jnp.zeros((), cotangent.dtype)
        packed = select.run("compress", target, *indices, shapes[1][mask.ndim - 1], cotangent)
        return jnp.where(with_inner_axes(mask, cotangent), zero, cotangent), packed

    def batched(self, size: int) -> Self:
        return self


@dataclass(frozen=True)
class _OfMask(Kernel):
    """A kernel of the table that gives integers for each row of a mask."""

    name: str
    static: tuple[int, ...] = ()

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        return [select.run(self.name, target, *self.static, *args)]

    def batch(self, args: Sequence[Array], dims: BatchDims) -> tuple[Sequence[Array], BatchDims]:
        return self(*batch_first(args, dims)[1]), (0,)


def count_true(mask: Array) -> Array:
    """The number of true entries, in int32."""
    return _OfMask("count_true")(mask.reshape(-1))[0].reshape(())


def true_positions(mask: Array, limit: Array, size: int) -> Array:
    """The flat positions of the first `limit` true entries, cut or zero-padded to `size`."""
    return _OfMask("true_positions", (size,))(limit.reshape(1), mask.reshape(-1))[0]


def compress(mask: Array, limit: Array, size: int, x: Array, axis: int = 0) -> Array:
    """`x` with its axes from `axis` on that `mask` covers packed into one axis of `size`."""
    rows = (1,) * axis
    flat = x.reshape(*x.shape[:axis], mask.size, *x.shape[axis + mask.ndim :])
    return Compress(size).apply([mask.reshape(*rows, mask.size), limit.reshape(*rows, 1)], flat)


def expand(mask: Array, limit: Array, x: Array, packed: Array) -> Array:
    """`x` with the rows of `packed` where `mask`, which covers its leading axes, is true."""
    flat = x.reshape(mask.size, *x.shape[mask.ndim :])
    return Expand().apply([mask.reshape(-1), limit.reshape(1)], flat, packed).reshape(x.shape)
