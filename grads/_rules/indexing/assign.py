"""Assignment under a mask or to a block, as linear kernels of `x` and `value`.

Each element of the result came from one place, so its cotangent goes to that place alone.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from grads._core.kernel import Target
from grads._core.linear import Indices, Linear
from grads._core.points import Block, Points, Shape, positions_along
from grads._kernels import select
from grads._kernels.reference.block import read_block


@dataclass(frozen=True)
class AssignMasked(Linear):
    """The one index is a mask that broadcasts to `x`; `value` has the shape of `x`."""

    arity = 2

    def forward(self, target: Target, indices: Indices, operands: Sequence[Array]) -> Array:
        return jnp.where(indices[0], operands[1], operands[0])

    def backward(
        self, target: Target, indices: Indices, shapes: Sequence[Shape], cotangent: Array
    ) -> Sequence[Array]:
        zero = jnp.zeros((), cotangent.dtype)
        return jnp.where(indices[0], zero, cotangent), jnp.where(indices[0], cotangent, zero)

    def batched(self, size: int) -> Self:
        return self


@dataclass(frozen=True)
class AssignBlock(Linear):
    """The traced starts of the `Block`, marked None, are the kernel's indices.

    They are scalars, but for the leading axes of `vmap`, along which they may differ.
    """

    arity = 2
    starts: tuple[int | None, ...]
    steps: tuple[int, ...]

    def forward(self, target: Target, indices: Indices, operands: Sequence[Array]) -> Array:
        x, value = operands
        if points := self._as_points(indices, x.shape, value.shape):
            return select.run("scatter", target, points, "assign", x, value)
        block = self._block(indices, value.shape, target.operand_is_kept)
        return select.run("write_block", target, block, x, value)

    def backward(
        self, target: Target, indices: Indices, shapes: Sequence[Shape], cotangent: Array
    ) -> Sequence[Array]:
        if points := self._as_points(indices, *shapes):
            return select.run("assign_adjoint", target, points, cotangent)
        block = self._block(indices, shapes[1], target.operand_is_kept)
        return select.run("block_adjoint", target, block, cotangent)

    def batched(self, size: int) -> "AssignBlock":
        return AssignBlock((0, *self.starts), (1, *self.steps))

    def read(self, indices: Indices, x: Array, shape: Shape) -> Array:
        return read_block(self._block(indices, shape), x)

    def _starts(self, traced: Iterable[Array]) -> list[Any]:
        given = iter(traced)
        return [next(given) if start is None else start for start in self.starts]

    def _block(self, indices: Indices, shape: Shape, is_kept: bool = False) -> Block:
        return Block(
            self._starts(start.reshape(()) for start in indices), self.steps, shape, is_kept
        )

    def _as_points(self, indices: Indices, shape: Shape, counts: Shape) -> Points | None:
        """Blocks that start at different places in a batch are no block together."""
        if all(start.size == 1 for start in indices):
            return None
        rank = len(shape)
        starts = self._starts(jnp.expand_dims(start, range(start.ndim, rank)) for start in indices)
        axes = tuple(a for a in range(rank) if self.starts[a] is None or counts[a] != shape[a])
        picks = [starts[a] + self.steps[a] * positions_along(a, rank, counts[a]) for a in axes]
        return Points(shape, axes, picks, unique=True)
