"""Gather and scatter-add as linear kernels. Each is the other's adjoint."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import jax.numpy as jnp
from jax import Array, lax

from grads.kernel import Target
from grads.linear import Indices, Linear
from grads.points import Points, positions_along
from grads.precision import widen


@dataclass(frozen=True)
class AtPoints(Linear):
    """A kernel whose indices pick points, as `grads.points` describes."""

    axes: tuple[int, ...]

    def batched(self, size: int) -> Self:
        return replace(self, axes=tuple(axis + 1 for axis in self.axes))


@dataclass(frozen=True)
class Gather(AtPoints):
    @property
    def broadcasts_operand(self) -> bool:
        return True

    def forward(self, target: Target, indices: Indices, operands: Sequence[Array]) -> Array:
        (x,) = operands
        return Points(target, x.shape, self.axes, indices).gather(x)

    def backward(
        self, indices: Indices, operands: Sequence[Array], cotangent: Array
    ) -> Sequence[Array]:
        return [take_along_axis_grad(operands[0], indices, cotangent, self.axes)]


@dataclass(frozen=True)
class ScatterAdd(AtPoints):
    """Operands `x` and `updates`, which has the shape that `Gather` would give."""

    @property
    def arity(self) -> int:
        return 2

    def forward(self, target: Target, indices: Indices, operands: Sequence[Array]) -> Array:
        x, updates = operands
        add = lax.scatter_max if x.dtype == bool else lax.scatter_add
        points = Points(target, x.shape, self.axes, indices)
        return points.scatter(add, widen(x), widen(updates)).astype(x.dtype)

    def backward(
        self, indices: Indices, operands: Sequence[Array], cotangent: Array
    ) -> Sequence[Array]:
        return cotangent, Gather(self.axes).apply(indices, cotangent)


def take_along_axis_grad(
    arr: Array, indices: Array | Indices, out_grad: Array, axis: int | tuple[int, ...]
) -> Array:
    """The cotangent of `arr` in `take_along_axis(arr, indices, axis)`.

    Only the shape of `arr` is used. An index that is out of range passes no gradient. With
    tuples for `indices` and `axis`, several axes are indexed at once.

    >>> take_along_axis_grad(jnp.zeros(3), jnp.array([2, -1]), jnp.array([1.0, 4.0]), 0).tolist()
    [0.0, 0.0, 5.0]
    """
    given = indices if isinstance(indices, tuple) else (indices,)
    axes = tuple(a % arr.ndim for a in (axis if isinstance(axis, tuple) else (axis,)))
    wrapped = [
        jnp.where(index < 0, index.astype("int32") + arr.shape[a], index.astype("int32"))
        for a, index in zip(axes, given, strict=True)
    ]
    reads = tuple(1 if a in axes else size for a, size in enumerate(arr.shape))
    if len(axes) == 1 and out_grad.shape == reads:
        # One read per row: a select fuses with what follows, such as a softmax's gradient.
        hit = wrapped[0] == positions_along(axes[0], arr.ndim, arr.shape[axes[0]])
        return jnp.where(hit, out_grad, jnp.zeros((), out_grad.dtype))
    return ScatterAdd(axes).apply(wrapped, jnp.zeros_like(arr, out_grad.dtype), out_grad)
