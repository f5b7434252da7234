"""Gather, scatter-add and assignment at points, as linear kernels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from jax import Array

from grads._core.kernel import Target
from grads._core.linear import Indices, Linear
from grads._core.points import Points, Shape
from grads._kernels import select


@dataclass(frozen=True)
class AtPoints(Linear):
    """A kernel whose indices pick `Points`."""

    axes: tuple[int, ...]
    in_bounds: bool = False
    unique: bool = False

    def points(self, shape: Shape, indices: Indices) -> Points:
        return Points(shape, self.axes, indices, self.in_bounds, self.unique)

    def batched(self, size: int) -> Self:
        return replace(self, axes=tuple(axis + 1 for axis in self.axes))


@dataclass(frozen=True)
class Gather(AtPoints):
    broadcasts_operand = True

    def forward(self, target: Target, indices: Indices, operands: Sequence[Array]) -> Array:
        return select.run("gather", target, self.points(operands[0].shape, indices), *operands)

    def backward(
        self, target: Target, indices: Indices, shapes: Sequence[Shape], cotangent: Array
    ) -> Sequence[Array]:
        return [select.run("gather_adjoint", target, self.points(shapes[0], indices), cotangent)]


@dataclass(frozen=True)
class ScatterAdd(AtPoints):
    """Operands `x` and `updates`, which has the shape that `Gather` would give."""

    arity = 2
    makes_nan = True

    def forward(self, target: Target, indices: Indices, operands: Sequence[Array]) -> Array:
        points = self.points(operands[0].shape, indices)
        return select.run("scatter", target, points, "add", *operands)

    def backward(
        self, target: Target, indices: Indices, shapes: Sequence[Shape], cotangent: Array
    ) -> Sequence[Array]:
        return cotangent, select.run("gather", target, self.points(shapes[0], indices), cotangent)


@dataclass(frozen=True)
class AssignPoints(AtPoints):
    """Operands as in `ScatterAdd`. Of several writes to one point, the last wins."""

    arity = 2

    def forward(self, target: Target, indices: Indices, operands: Sequence[Array]) -> Array:
        points = self.points(operands[0].shape, indices)
        return select.run("scatter", target, points, "assign", *operands)

    def backward(
        self, target: Target, indices: Indices, shapes: Sequence[Shape], cotangent: Array
    ) -> Sequence[Array]:
        return select.run("assign_adjoint", target, self.points(shapes[0], indices), cotangent)
