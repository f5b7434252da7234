"""Evenly spaced points between two ends, exact wherever the dtype can hold them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from grads.kernel import Kernel, Target
from grads.precision import widened_dtype


def packed(number: float) -> np.ndarray:
    """A Python float as two uint32, which keep all its digits even when 64-bit types are off."""
    return np.array([number], "float64").view("uint32")


@dataclass(frozen=True)
class _Interpolate(Kernel):
    """Each end is a real scalar or `packed`. Works in 64 bits and rounds once."""

    count: int
    dtype: np.dtype

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        gaps = max(self.count - 1, 1)
        with jax.enable_x64(True):  # for this kernel's own arithmetic only
            start, stop = (lax.bitcast_convert_type(x, "float64") if x.ndim else x for x in args)
            turn = lax.iota("int32", self.count)
            if {start.dtype.kind, stop.dtype.kind, self.dtype.kind} <= set("biu"):
                wide = "uint64" if self.dtype == "uint64" else "int64"
                points = _integers(start.astype(wide), stop.astype(wide), turn, gaps)
                return [points.astype(self.dtype)]
            start, stop = start.astype("float64"), stop.astype("float64")
            refine = self.dtype.itemsize == 8 or self.dtype.kind in "iu"
            points = _floats(start, stop, turn.astype("float64"), gaps, refine).astype(self.dtype)
            # The ends are exact by themselves, unless one is infinite.
            points = jnp.where(turn == gaps, stop.astype(self.dtype), points)
            return [jnp.where(turn == 0, start.astype(self.dtype), points)]


def _floats(start: Array, stop: Array, turn: Array, gaps: int, refine: bool) -> Array:
    # The weights are whole numbers over a power of two: exact, and too small to cause overflow.
    unit = 2.0 ** -gaps.bit_length()
    before, after, total = (gaps - turn) * unit, turn * unit, gaps * unit
    if not refine:
        return (start * before + stop * after) / total
    # Products of half-length heads and tails are exact, so this measures the guess's own error.
    (start_head, start_tail), (stop_head, stop_tail) = _halves(start), _halves(stop)
    tails = start_tail * before + stop_tail * after
    head, tail = _halves((start_head * before + stop_head * after + tails) / total)
    error = (start_head * before + stop_head * after - head * total) + (tails - tail * total)
    refined = head + (tail + error / total)
    return jnp.where(jnp.isfinite(start) & jnp.isfinite(stop), refined, start + stop)


def _halves(x: Array) -> tuple[Array, Array]:
    bits = lax.bitcast_convert_type(x, "int64")
    head = lax.bitcast_convert_type(bits & -(2**27), "float64")
    return head, x - head


def _integers(start: Array, stop: Array, turn: Array, gaps: int) -> Array:
    """Truncated toward zero. Counts up from the lower end, in numbers that cannot overflow."""
    low, high = jnp.minimum(start, stop), jnp.maximum(start, stop)
    turn = jnp.where(start <= stop, turn, gaps - turn).astype("uint64")
    stride, spare = jnp.divmod((high - low).astype("uint64"), np.uint64(gaps))
    carried, fraction = jnp.divmod(spare * turn, np.uint64(gaps))
    floor = low + (stride * turn + carried).astype(low.dtype)
    return jnp.where((floor < 0) & (fraction != 0), floor + 1, floor)


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def interpolate(count: int, dtype: np.dtype, start: Array, stop: Array) -> Array:
    return _Interpolate(count, dtype)(start, stop)[0]


@interpolate.defjvp
def _interpolate_jvp(count: int, dtype: np.dtype, primals: Any, tangents: Any) -> Any:
    points = interpolate(count, dtype, *primals)
    if dtype.kind in "iu":
        return points, np.zeros(count, jax.dtypes.float0)
    wide, gaps = widened_dtype(dtype), max(count - 1, 1)
    turn = lax.iota(wide, count)
    moved = jnp.zeros(count, wide)
    for tangent, weight in zip(tangents, ((gaps - turn) / gaps, turn / gaps), strict=True):
        if tangent.dtype != jax.dtypes.float0:
            moved += tangent.astype(wide) * weight
    return points, moved.astype(dtype)
