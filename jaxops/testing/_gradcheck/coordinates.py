"""Arrays as real float64 vectors, the form in which the checker does all its arithmetic.

A complex number is two coordinates, real then imaginary, so every derivative is a real matrix and
functions that are not holomorphic need no special case.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Point = Sequence[Floats]  # one vector per input

BFLOAT16 = np.dtype(jnp.bfloat16)
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)


def is_inexact(value: Any) -> bool:
    """Whether `value` is a real or complex floating-point scalar or array."""
    if hasattr(value, "dtype"):
        return bool(jnp.issubdtype(value.dtype, jnp.inexact))
    return isinstance(value, float | complex)


@functools.cache
def epsilon(dtype: np.dtype) -> float:
    return float(jnp.finfo(dtype).eps)


def widen(dtype: np.dtype, floor: np.dtype | None) -> np.dtype:
    """`dtype`, raised to at least the precision of `floor`."""
    if floor is None or epsilon(dtype) <= epsilon(floor):
        return dtype
    return np.promote_types(floor, np.complex64) if dtype.kind == "c" else floor


def to_vector(array: Any) -> Floats:
    host = np.asarray(array)
    return host.astype(np.complex128 if host.dtype.kind == "c" else FLOAT64).ravel().view(FLOAT64)


def join(arrays: Sequence[Any]) -> Floats:
    vectors = [to_vector(array) for array in arrays]
    return vectors[0] if len(vectors) == 1 else np.concatenate(vectors)


def largest(values: Floats) -> float:
    return float(np.abs(values).max(initial=0.0))


def magnitudes(vector: Floats) -> Floats:
    """The size of each coordinate; a zero takes the typical size of the others."""
    return np.where(vector != 0, np.abs(vector), typical(vector))


def typical(vector: Floats) -> float:
    nonzero = np.abs(vector[vector != 0])
    return float(np.median(nonzero)) if nonzero.size else 1.0


def signed_uniform(rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    """Random signs times sizes from 0.5 to 1, in eight bits, which even bfloat16 holds exactly."""
    sizes = np.arange(128, 256) / 256
    return np.concatenate([sizes, -sizes])[rng.integers(0, 256, shape, np.uint8)]


@dataclasses.dataclass(frozen=True)
class ArraySpec:
    """The name and type of one floating-point array among a function's inputs or outputs."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    weak: bool = False  # a Python scalar, which takes its precision from the arrays it meets

    @property
    def is_complex(self) -> bool:
        return self.dtype.kind == "c"

    @property
    def size(self) -> int:
        return math.prod(self.shape) * (1 + self.is_complex)

    def widened(self, floor: np.dtype | None) -> "ArraySpec":
        return self if floor is None else ArraySpec(self.name, self.shape, widen(self.dtype, floor))

    def to_array(self, vector: Floats) -> Any:
        numbers = np.ascontiguousarray(vector).view(np.complex128) if self.is_complex else vector
        array = numbers.astype(self.dtype).reshape(self.shape)
        return array.item() if self.weak and not self.shape else array

    def rounded(self, vector: Floats) -> Floats:
        """The nearest coordinates that this array's dtype can hold."""
        return vector.astype(jnp.finfo(self.dtype).dtype).astype(FLOAT64)

    def conjugated(self, vectors: Floats) -> Floats:
        return vectors * np.resize([1.0, -1.0], self.size) if self.is_complex else vectors

    def entry(self, coordinate: int) -> str:
        """A coordinate as the user would write it, such as `args[0][2, 1].imag`."""
        element, part = divmod(coordinate, 1 + self.is_complex)
        index = ", ".join(str(i) for i in np.unravel_index(element, self.shape))
        suffix = (".real", ".imag")[part] if self.is_complex else ""
        return f"{self.name}[{index}]{suffix}" if self.shape else self.name + suffix


def spans(specs: Sequence[ArraySpec]) -> list[slice]:
    """Where each array lies in the joined vector of all."""
    ends = itertools.accumulate(spec.size for spec in specs)
    return [slice(end - spec.size, end) for spec, end in zip(specs, ends, strict=True)]


def entry_name(specs: Sequence[ArraySpec], coordinate: int) -> str:
    spec, span = next(
        (spec, span)
        for spec, span in zip(specs, spans(specs), strict=True)
        if coordinate < span.stop
    )
    return spec.entry(coordinate - span.start)


def largest_per_array(
    values: Floats, specs: Sequence[ArraySpec], *, by_row: bool = False
) -> Floats:
    """For each column of `values`, the largest magnitude in any column of the same array."""
    axis = -1 if by_row else None
    maxima = [np.abs(values[..., span]).max(axis=axis, initial=0.0) for span in spans(specs)]
    return np.repeat(np.stack(maxima, axis=-1), [spec.size for spec in specs], axis=-1)
