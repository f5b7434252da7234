"""Cutting an array to a length that depends on data, without compiling for that length."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import ShapedArray

from grads._core.kernel import Target
from grads._core.linear import Indices, Linear
from grads._core.points import Shape


@dataclass(frozen=True)
class Resize(Linear):
    """Cuts or zero-pads `axis` to `size`. Eagerly it uses NumPy, which compiles nothing."""

    axis: int
    size: int

    def forward(self, target: Target, indices: Indices, operands: Sequence[Array]) -> Array:
        (x,) = operands
        ends = [(0, self.size - n if a == self.axis else 0, 0) for a, n in enumerate(x.shape)]
        return lax.pad(x, jnp.zeros((), x.dtype), ends)

    def run_eagerly(self, *args: Array) -> Sequence[Array]:
        (x,) = map(jnp.asarray, args)
        if len(x.sharding.device_set) > 1:
            return super().run_eagerly(x)
        part = (*[slice(None)] * self.axis, slice(min(self.size, x.shape[self.axis])))
        host = np.asarray(x)[part]
        if self.size > x.shape[self.axis]:
            padded = np.zeros(self._shape(x.shape), x.dtype)
            padded[part], host = host, padded
        return [jax.device_put(host, x.sharding if x.committed else None)]

    def result_types(self, *types: ShapedArray) -> Sequence[Any]:
        return [types[0].update(shape=self._shape(types[0].shape), weak_type=False)]

    def transposed(self, shapes: tuple[Shape, ...]) -> Self:
        return replace(self, size=shapes[0][self.axis])

    def batched(self, size: int) -> Self:
        return replace(self, axis=self.axis + 1)

    def _shape(self, shape: Shape) -> Shape:
        return (*shape[: self.axis], self.size, *shape[self.axis + 1 :])
