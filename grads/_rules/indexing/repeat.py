"""Repetition as linear kernels, and the totals of counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jax import Array, lax

from grads._core.integers import saturating_add
from grads._core.kernel import Target
from grads._core.linear import Indices, Linear
from grads._core.points import Shape
from grads._kernels import select
from grads._kernels.reference.repeat import repeat


@dataclass(frozen=True)
class Repeat(Linear):
    """Every element along `axis`, `times` times (at least once)."""

    axis: int
    times: int

    def forward(self, target: Target, indices: Indices, operands: Sequence[Array]) -> Array:
        return repeat(operands[0], self.times, self.axis)

    def backward(
        self, target: Target, indices: Indices, shapes: Sequence[Shape], cotangent: Array
    ) -> Sequence[Array]:
        return [select.run("sum_copies", target, cotangent, self.times, self.axis)]

    def batched(self, size: int) -> Self:
        return replace(self, axis=self.axis + 1)


@dataclass(frozen=True)
class RepeatEach(Linear):
    """The one index holds counts along `axis`; the result is cut or zero-padded to `size`."""

    broadcasts_operand = True
    axis: int
    size: int

    def forward(self, target: Target, indices: Indices, operands: Sequence[Array]) -> Array:
        return select.run("repeat_each", target, indices[0], self.axis, self.size, operands[0])

    def backward(
        self, target: Target, indices: Indices, shapes: Sequence[Shape], cotangent: Array
    ) -> Sequence[Array]:
        return [select.run("sum_runs", target, indices[0], self.axis, shapes[0], cotangent)]

    def batched(self, size: int) -> Self:
        return replace(self, axis=self.axis + 1)


def total_of(counts: Array) -> Array:
    """The sum of a vector of counts, in int32; it stops at `INT32_MAX`."""
    return lax.reduce(counts.astype("uint32"), np.uint32(0), saturating_add, (0,)).astype("int32")
