"""Seeded random operands for samples and workloads."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np


class Draw:
    """A source of random shapes, indices and data of one dtype."""

    def __init__(self, dtype: Any = "float32", seed: int = 0) -> None:
        self.dtype = jnp.dtype(dtype)
        self.rng = np.random.default_rng(seed)

    def size(self, least: int = 2, most: int = 4) -> int:
        return int(self.rng.integers(least, most + 1))

    def shape(self, rank: int) -> tuple[int, ...]:
        return tuple(self.size() for _ in range(rank))

    def axis(self, rank: int) -> int:
        return self.size(-rank, rank - 1)

    def choice(self, *options: Any) -> Any:
        return options[self.size(0, len(options) - 1)]

    def values(self, *shape: int) -> np.ndarray:
        """Normal floats, small integers or fair bools."""
        if self.dtype == bool:
            return self.mask(*shape)
        if self.dtype.kind in "iu":
            least = 0 if self.dtype.kind == "u" else -9
            return np.asarray(self.rng.integers(least, 10, shape), self.dtype)
        data: Any = self.rng.standard_normal(shape, "f8" if self.dtype.char in "dD" else "f4")
        if self.dtype.kind == "c":
            data = data + 1j * self.rng.standard_normal(shape)
        return np.asarray(data).astype(self.dtype, copy=False)

    def distinct(self, *shape: int) -> np.ndarray:
        """Like `values`, but real floats lie well apart, so that no maximum is near a tie."""
        if not jnp.issubdtype(self.dtype, jnp.floating):
            return self.values(*shape)
        count = math.prod(shape)
        return (
            ((self.rng.permutation(count) - count // 2 + 0.5) / 8).reshape(shape).astype(self.dtype)
        )

    def mask(self, *shape: int) -> np.ndarray:
        return np.asarray(self.rng.random(shape) < 0.5)

    def indices(self, length: int, *shape: int, negative: bool = False) -> np.ndarray:
        """int32 positions on an axis of `length`, with repeats."""
        return np.asarray(self.rng.integers(-length if negative else 0, length, shape), np.int32)
