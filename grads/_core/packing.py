"""Python numbers as operands, with all their digits even when 64-bit types are off."""

import math
from typing import Any

import numpy as np
from jax import Array

_RESCALE = 2.0**64  # moves a number away from either end of float32's range


def packed(number: float, dtype: np.dtype) -> Any:
    """A Python number with all the digits of a float64, in no 64-bit type unless `dtype` is one.

    Where one float32 is too few it is four: three that add up to it, and their unit, a power of 2.
    """
    if dtype == "float64":
        return np.float64(number)
    if abs(number) < _RESCALE and float(single := np.float32(number)) == number:
        return single
    unit = _RESCALE if abs(number) > _RESCALE else 1 / _RESCALE if abs(number) < 2**-32 else 1.0
    rest, pieces = number / unit, []
    for _ in range(3):
        pieces.append(float(np.float32(rest)) if not abs(rest) > 2**127 else rest * math.inf)
        rest = rest - pieces[-1] if math.isfinite(pieces[-1]) else 0.0
    return np.array([*pieces, unit], "float32")


def unpacked(number: Array, dtype: Any, scale: Any = 1) -> list[Array]:
    """Floats that add up to `scale` times a real scalar or a `packed` number, the largest first."""
    if number.ndim:
        *pieces, unit = number.astype(dtype)
        return [piece * (unit * scale) for piece in pieces]
    if number.dtype.kind in "iu" and number.dtype.itemsize >= 4:
        return [digit.astype(dtype) * scale for digit in (number - number % 4096, number % 4096)]
    return [number.astype(dtype) * scale]


def rounded(number: Array, dtype: Any) -> Array:
    """A real scalar or a `packed` number, rounded to `dtype`."""
    return unpacked(number, dtype)[0] if number.ndim else number.astype(dtype)
