"""Assignment as linear kernels of `x` and `value`: at points, under a mask, or to a block."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.export import is_symbolic_dim

from grads.gather import AtPoints
from grads.kernel import Kernel, Target
from grads.linear import Indices, Linear
from grads.points import Points, Shape


@dataclass(frozen=True)
class Assignment(Linear):
    """Overwrites a region of `x` with `value`, which has the region's shape."""

    @property
    def arity(self) -> int:
        return 2

    def read(self, indices: Indices, x: Array, shape: Shape) -> Array:
        """The region of `x`, with zeros for writes that are skipped or overwritten."""
        raise NotImplementedError

    def erase(self, indices: Indices, x: Array, shape: Shape) -> Array:
        """`x` with zeros in the region."""
        return self.apply(indices, x, jnp.zeros(shape, x.dtype))

    def backward(
        self, indices: Indices, operands: Sequence[Array], cotangent: Array
    ) -> Sequence[Array]:
        return set_value_grad(cotangent, self, indices, operands[1].shape)


def set_value_grad(
    out_grad: Array, region: Assignment, indices: Indices, value_shape: Shape
) -> tuple[Array, Array]:
    """The cotangents of `x` and `value` in an assignment to `region`.

    Each element of the result came from one place, so its cotangent goes to that place alone.

    >>> twice_at_zero = (jnp.array([0, 0], "int32"),)
    >>> grads = set_value_grad(jnp.array([3.0, 5.0]), AssignPoints((0,)), twice_at_zero, (2,))
    >>> [grad.tolist() for grad in grads]
    [[0.0, 5.0], [0.0, 3.0]]
    """
    x_grad = region.erase(indices, out_grad, value_shape)
    return x_grad, region.read(indices, out_grad, value_shape)


@dataclass(frozen=True)
class AssignMasked(Assignment):
    """The one index is a mask that broadcasts to `x`; `value` has the shape of `x`."""

    def forward(self, target: Target, indices: Indices, operands: Sequence[Array]) -> Array:
        return jnp.where(indices[0], operands[1], operands[0])

    def read(self, indices: Indices, x: Array, shape: Shape) -> Array:
        return jnp.where(indices[0], x, jnp.zeros((), x.dtype))


@dataclass(frozen=True)
class AssignPoints(AtPoints, Assignment):
    """Of several writes to one point, the last wins."""

    unique: bool = False  # the caller knows that no point is written twice

    def forward(self, target: Target, indices: Indices, operands: Sequence[Array]) -> Array:
        x, value = operands
        if target.tuned or not self._may_collide(indices):  # one CPU writes in order
            return self.points(target, x.shape, indices).assign(x, value)
        turn, last = self._turns(indices, x.shape)
        indices = (jnp.where(self.gather(indices, last) == turn, indices[0], -1), *indices[1:])
        return Points(target, x.shape, self.axes, indices).assign(x, value)

    def erase(self, indices: Indices, x: Array, shape: Shape) -> Array:
        if not self._may_collide(indices):
            return super().erase(indices, x, shape)
        return jnp.where(self._turns(indices, x.shape)[1] > 0, jnp.zeros((), x.dtype), x)

    def read(self, indices: Indices, x: Array, shape: Shape) -> Array:
        picked = self.gather(indices, x)
        if not self._may_collide(indices):
            return picked
        turn, last = self._turns(indices, x.shape)
        return jnp.where(self.gather(indices, last) == turn, picked, jnp.zeros((), x.dtype))

    def _rivals(self, indices: Indices) -> list[int]:
        """The shape of a set of writes that can collide: those that differ on indexed axes."""
        index_shape = jnp.broadcast_shapes(*(index.shape for index in indices))
        return [size if axis in self.axes else 1 for axis, size in enumerate(index_shape)]

    def _may_collide(self, indices: Indices) -> bool:
        return not self.unique and math.prod(self._rivals(indices)) != 1

    def _turns(self, indices: Indices, shape: Shape) -> tuple[Array, Array]:
        """Each write's turn among its rivals, from 1; and for each point, its last turn or 0."""
        index_shape = jnp.broadcast_shapes(*(index.shape for index in indices))
        count = math.prod(rivals := self._rivals(indices))
        dtype = "uint32" if is_symbolic_dim(count) else np.min_scalar_type(count)
        turn = jnp.broadcast_to((lax.iota(dtype, count) + 1).reshape(rivals), index_shape)
        table = [shape[axis] if axis in self.axes else n for axis, n in enumerate(index_shape)]
        return turn, ScatterReduce(self.axes, "max")(*indices, jnp.zeros(table, dtype), turn)[0]


@dataclass(frozen=True)
class ScatterReduce(Kernel):
    """Takes indices, `x` and `updates` like `ScatterAdd`, for a reduction that is not linear."""

    axes: tuple[int, ...]
    reduction: str  # "max", "min" or "mul"

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        *indices, x, updates = args
        combine = {"max": lax.scatter_max, "min": lax.scatter_min, "mul": lax.scatter_mul}
        points = Points(target, x.shape, self.axes, indices)
        return [points.scatter(combine[self.reduction], x, updates)]
