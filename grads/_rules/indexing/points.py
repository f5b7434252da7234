"""Gather, scatter-add and assignment at points, as linear kernels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import jax
from jax import Array
from jax.core import ShapedArray
from jax.interpreters import ad

from grads._core.check import Check
from grads._core.kernel import BatchDims, Target
from grads._core.linear import Indices, Linear
from grads._core.points import Points, Shape
from grads._kernels import select
from grads._rules.guard import Guard, PoisonIf


@dataclass(frozen=True)
class AtPoints(Linear):
    """A kernel whose indices pick `Points`."""

    axes: tuple[int, ...]
    in_bounds: bool = False
    unique: bool = False
    wraps: bool = False
    check: Check | None = None

    def at(self, kernel: str, target: Target, shape: Shape, indices: Indices, *rest: Any) -> Any:
        """Run a kernel of `Points`. For one that does not check its index, a guard comes first."""
        options = self.in_bounds, self.unique, self.wraps, self.check
        points = Points(shape, self.axes, indices, *options, is_kept=target.operand_is_kept)
        if (tuned := select.choose(kernel, target, points, *rest)) and tuned.checks_indices:
            return select.run(kernel, target, points, *rest)
        if self.check is None:
            return select.run(kernel, target, points.normalised(), *rest)
        index, failed = (guard := Guard(self.check)).run(target, *indices)
        results = select.run(kernel, target, replace(points, indices=[index]).normalised(), *rest)
        return jax.tree.map(lambda result: PoisonIf(guard).run(target, failed, result)[0], results)

    def result_types(self, *types: ShapedArray) -> Sequence[Any]:
        return Linear.result_types(replace(self, check=None), *types)

    def batch(self, args: Sequence[Array], dims: BatchDims) -> tuple[Sequence[Array], BatchDims]:
        check = self.check and (self.check if dims[0] is None else self.check.batched())
        return Linear.batch(replace(self, check=check), args, dims)

    def batched(self, size: int) -> Self:
        return replace(self, axes=tuple(axis + 1 for axis in self.axes))


@dataclass(frozen=True)
class Gather(AtPoints):
    broadcasts_operand = True

    def forward(self, target: Target, indices: Indices, operands: Sequence[Array]) -> Array:
        return self.at("gather", target, operands[0].shape, indices, *operands)

    def backward(
        self, target: Target, indices: Indices, shapes: Sequence[Shape], cotangent: Array
    ) -> Sequence[Array]:
        return [self.at("gather_adjoint", target, shapes[0], indices, cotangent)]


@dataclass(frozen=True, kw_only=True)
class SumAtPoints(AtPoints):
    """`ScatterAdd` into zeros of `shape`. As the adjoint of `Gather`, it zeroes as it goes."""

    makes_nan = True
    shape: Shape

    def forward(self, target: Target, indices: Indices, operands: Sequence[Array]) -> Array:
        return self.at("gather_adjoint", target, self.shape, indices, *operands)

    def backward(
        self, target: Target, indices: Indices, shapes: Sequence[Shape], cotangent: Array
    ) -> Sequence[Array]:
        return [self.at("gather", target, self.shape, indices, cotangent)]

    def batched(self, size: int) -> Self:
        return replace(super().batched(size), shape=(size, *self.shape))


@dataclass(frozen=True)
class ScatterAdd(AtPoints):
    """Operands `x` and `updates`, which has the shape that `Gather` would give."""

    arity = 2
    makes_nan = True

    def forward(self, target: Target, indices: Indices, operands: Sequence[Array]) -> Array:
        return self.at("scatter", target, operands[0].shape, indices, "add", *operands)

    def backward(
        self, target: Target, indices: Indices, shapes: Sequence[Shape], cotangent: Array
    ) -> Sequence[Array]:
        return cotangent, self.at("gather", target, shapes[0], indices, cotangent)

    def transpose(self, cotangents: Sequence[Any], args: Sequence[Any]) -> Sequence[Any]:
        if self.check is None or ad.is_undefined_primal(args[-1]):
            return super().transpose(cotangents, args)
        # The cotangent of `x` alone reads no index, so it needs a check of its own.
        guard, cotangent = Guard(self.check), ad.instantiate_zeros(cotangents[0])
        return [None, *PoisonIf(guard)(guard(args[0])[1], cotangent), None]


@dataclass(frozen=True)
class AssignPoints(AtPoints):
    """Operands as in `ScatterAdd`. Of several writes to one point, the last wins."""

    arity = 2

    def forward(self, target: Target, indices: Indices, operands: Sequence[Array]) -> Array:
        return self.at("scatter", target, operands[0].shape, indices, "assign", *operands)

    def backward(
        self, target: Target, indices: Indices, shapes: Sequence[Shape], cotangent: Array
    ) -> Sequence[Array]:
        return self.at("assign_adjoint", target, shapes[0], indices, cotangent)
