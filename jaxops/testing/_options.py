"""The settings of one check, validated once."""

import dataclasses
import math
import numbers
from collections.abc import Iterable, Mapping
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


def choices(name: str, given: Any, allowed: Iterable[str]) -> tuple[str, ...]:
    known = tuple(allowed)
    if not isinstance(given, Iterable):
        raise TypeError(f"check_grads: {name} must be a sequence out of {known}, got {given!r}")
    chosen = (given,) if isinstance(given, str) else tuple(given)
    for choice in chosen:
        if choice not in known:
            raise ValueError(f"check_grads: {name} may hold {known}, got {choice!r}")
    return tuple(choice for choice in known if choice in chosen)


def non_negative(name: str, value: Any) -> float:
    if value is None:
        return 0.0
    if isinstance(value, str) or not hasattr(value, "__float__") or np.ndim(value):
        raise TypeError(f"check_grads: {name} must be a number, got {value!r}")
    if not 0 <= float(value) < math.inf:
        raise ValueError(f"check_grads: {name} must be finite and not negative, got {value}")
    return float(value)


def tolerance(name: str, given: Tolerance, dtypes: Iterable[np.dtype]) -> float:
    """One number from a number or, as JAX allows, from a dictionary keyed by dtype."""
    if not isinstance(given, Mapping):
        return non_negative(name, given)
    by_dtype = {np.dtype(key): non_negative(name, value) for key, value in given.items()}
    return max(by_dtype.get(dtype, 0.0) for dtype in dtypes)
