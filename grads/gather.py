"""Gather and scatter-add as linear kernels. Each is the other's adjoint."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import jax.numpy as jnp
from jax import Array

from grads.kernel import Target
from grads.linear import Indices, Linear
from grads.points import Points, Shape, positions_along


@dataclass(frozen=True)
class AtPoints(Linear):
    """A kernel whose indices pick points, as `grads.points` describes."""

    axes: tuple[int, ...]
    in_bounds: bool = field(default=False, kw_only=True)

    def points(self, target: Target, shape: Shape, indices: Sequence[Array]) -> Points:
        return Points(target, shape, self.axes, indices, self.in_bounds)

    def gather(self, indices: Sequence[Array], x: Array) -> Array:
        return Gather(self.axes, in_bounds=self.in_bounds).apply(indices, x)

    def batched(self, size: int) -> Self:
        return replace(self, axes=tuple(axis + 1 for axis in self.axes))


@dataclass(frozen=True)
class Gather(AtPoints):
    @property
    def broadcasts_operand(self) -> bool:
        return True

    def forward(self, target: Target, indices: Indices, operands: Sequence[Array]) -> Array:
        (x,) = operands
        return self.points(target, x.shape, indices).gather(x)

    def backward(
        self, indices: Indices, operands: Sequence[Array], cotangent: Array
    ) -> Sequence[Array]:
        return [take_along_axis_grad(operands[0], indices, cotangent, self.axes, self.in_bounds)]


@dataclass(frozen=True)
class ScatterAdd(AtPoints):
    """Operands `x` and `updates`, which has the shape that `Gather` would give."""

    makes_nan: ClassVar[bool] = True

    @property
    def arity(self) -> int:
        return 2

    def forward(self, target: Target, indices: Indices, operands: Sequence[Array]) -> Array:
        x, updates = operands
        return self.points(target, x.shape, indices).add(x, updates)

    def backward(
        self, indices: Indices, operands: Sequence[Array], cotangent: Array
    ) -> Sequence[Array]:
        return cotangent, self.gather(indices, cotangent)


def take_along_axis_grad(
    arr: Array,
    indices: Array | Indices,
    out_grad: Array,
    axis: int | tuple[int, ...],
    in_bounds: bool = False,
) -> Array:
    """The cotangent of `arr` in `take_along_axis(arr, indices, axis)`.

    Only the shape of `arr` is used. An index that is out of range passes no gradient. With
    tuples for `indices` and `axis`, several axes are indexed at once. `in_bounds` promises that
    every index is in range and not negative.

    >>> take_along_axis_grad(jnp.zeros(3), jnp.array([2, -1]), jnp.array([1.0, 4.0]), 0).tolist()
    [0.0, 0.0, 5.0]
    """
    given = indices if isinstance(indices, tuple) else (indices,)
    axes = tuple(a % arr.ndim for a in (axis if isinstance(axis, tuple) else (axis,)))
    wrapped = [index.astype("int32") for index in given]
    if not in_bounds:
        pairs = zip(axes, wrapped, strict=True)
        wrapped = [jnp.where(index < 0, index + arr.shape[a], index) for a, index in pairs]
    reads = tuple(1 if a in axes else size for a, size in enumerate(arr.shape))
    if len(axes) == 1 and out_grad.shape == reads:
        # One read per row: a select fuses with what follows, such as a softmax's gradient.
        hit = wrapped[0] == positions_along(axes[0], arr.ndim, arr.shape[axes[0]])
        return jnp.where(hit, out_grad, jnp.zeros((), out_grad.dtype))
    return ScatterAdd(axes, in_bounds=in_bounds).apply(
        wrapped, jnp.zeros_like(arr, out_grad.dtype), out_grad
    )
