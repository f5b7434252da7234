"""The settings of one check, validated once."""

import dataclasses
import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

MAX_ORDER = 6  # each order doubles the number of functions to check, and their arguments
MODE_NAMES = {"fwd": "forward mode", "rev": "reverse mode", "lin": "jax.linearize"}
TRANSFORMS = ("jit", "vmap")

Tolerance = float | Mapping[Any, float] | None


@dataclasses.dataclass(frozen=True)
class Options:
    modes: tuple[str, ...]
    transforms: tuple[str, ...]
    atol: float
    rtol: float
    first_step: float | None
    seed: int

    def rng(self, purpose: str) -> np.random.Generator:
        """A stream of its own for each purpose, so that no draw depends on which ran before."""
        return np.random.default_rng([self.seed, *purpose.encode()])


def integer(name: str, value: Any, lowest: int, highest: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"check_grads: {name} must be an integer, got {value!r}")
    if not lowest <= int(value) <= highest:
        expected = f"at least {lowest}" if highest == math.inf else f"from {lowest} to {highest}"
        raise ValueError(f"check_grads: {name} must be {expected}, got {value}")
    return int(value)
