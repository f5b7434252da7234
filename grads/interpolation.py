"""Evenly spaced points between two ends, exact wherever the dtype can hold them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import zip_longest
from operator import add
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.core import ShapedArray

from grads.kernel import Kernel, Target
from grads.precision import widened_dtype

Pair = tuple[Array, Array]  # a float and what rounding took from it: twice the digits

_RESCALE = 2.0**64  # moves a number away from either end of float32's range
_MAX_FLOAT32_FACTOR = 2**20  # up to here, a fraction times it is off by less than 1/2 in float32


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


@dataclass(frozen=True)
class _Spaced(Kernel):
    count: int
    dtype: np.dtype

    @property
    def gaps(self) -> int:
        return max(self.count - 1, 1)

    def result_types(self, *types: ShapedArray) -> Sequence[Any]:
        blank = partial(jnp.zeros_like, dtype=self.dtype, shape=(self.count,))
        return jax.make_jaxpr(blank)(types[0]).out_avals  # spares a trace of the arithmetic


@dataclass(frozen=True)
class _Floats(_Spaced):
    """Steps outward from the point nearest zero, in about twice the result's digits.

    Nothing cancels on the way out, so the one rounding at the end finds each point that the dtype
    can hold. Each end is a real scalar or `packed`.
    """

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        dtype, turn = widened_dtype(self.dtype), lax.iota("int32", self.count)
        start, stop = (rounded(end, dtype) for end in args)
        wide = np.dtype("float64") if any(end.dtype.itemsize == 8 for end in args) else dtype
        if target.cpu and wide == "float32":
            with jax.enable_x64(True):  # for this kernel's own arithmetic only
                points = _in_float64(args, turn, self.gaps).astype(dtype)
        else:
            pivot, point, step, scale = _plan(args, self.gaps, wide)
            high, low = _sum([point[0], *_product(step[0], turn - pivot, self.gaps)])
            low += point[1] + (turn - pivot).astype(wide) * step[1]
            points = (high + low) * (1 / scale)
            points = jnp.where(jnp.isnan(step[0]), start + stop, points)  # an end is not finite
        return [
            jnp.where(turn == 0, start, jnp.where(turn == self.gaps, stop, points)).astype(
                self.dtype
            )
        ]


def _in_float64(ends: Sequence[Array], turn: Array, gaps: int) -> Array:
    """The points in float64, which holds a float32 times an index and is fast on CPU."""
    pieces = [unpacked(end, "float64") for end in ends]
    start, stop = (reduce(add, end) for end in pieces)
    crossing = start / (start - stop) * gaps
    pivot = jnp.where(crossing > 0, jnp.minimum(jnp.round(crossing), gaps), 0)
    point = reduce(
        add,
        (
            a * (gaps - pivot) + b * pivot
            for a, b in zip_longest(*pieces, fillvalue=jnp.zeros_like(start))
        ),
    )
    finite = jnp.isfinite(start + stop)
    step = jnp.where(finite, (stop - start) / gaps, 0)
    return jnp.where(finite, point / gaps, start + stop) + (turn.astype("float64") - pivot) * step


def _plan(ends: Sequence[Array], gaps: int, dtype: np.dtype) -> tuple[Array, Pair, Pair, Array]:
    """The index nearest zero, its point and the step, both times a power of two, and that power."""
    # XLA would regroup sums that hold constants, and divide by a constant inexactly.
    ends, divisor = lax.optimization_barrier((ends, jnp.array(gaps, dtype)))
    size = jnp.maximum(*(abs(rounded(end, dtype)) for end in ends))
    far = np.array(2.0 ** (jnp.finfo(dtype).maxexp // 2), dtype)
    scale = jnp.where(size > far, 1 / far, jnp.where(size < 1, far, dtype.type(1)))
    start, stop = (unpacked(end, dtype, scale) for end in ends)
    if dtype == "float64":  # which holds a packed number whole
        start, stop = (
            [reduce(add, x)] if end.ndim else x for x, end in zip((start, stop), ends, strict=True)
        )

    def per_gap(*terms: Sequence[Array]) -> Pair:
        # Terms of like size stay together, so that they cancel early.
        high, low = _sum([x for row in zip_longest(*terms) for x in row if x is not None], passes=2)
        quotient = high / divisor
        rest = _sum([high, *_product(-quotient, jnp.int32(gaps), gaps), low])
        return _sum([quotient, (rest[0] + rest[1]) / divisor])

    step = per_gap(stop, [-piece for piece in start])
    pivot, point = jnp.int32(0), _sum(start)
    # Among millions of points, float32 needs a second try to find the nearest.
    for _ in range(1 if gaps * jnp.finfo(dtype).eps < 1 / 8 else 2):
        ahead = jnp.round(-point[0] / step[0]).astype("int32")  # saturates; NaN gives 0
        pivot += jnp.clip(ahead, -pivot, gaps - pivot)
        point = per_gap(
            [term for piece in start for term in _product(piece, gaps - pivot, gaps)],
            [term for piece in stop for term in _product(piece, pivot, gaps)],
        )
    return pivot, point, step, scale


def _sum(terms: Sequence[Array], passes: int = 1) -> Pair:
    """Each pass keeps the rounding errors (Knuth's TwoSum), and gains a float's worth of digits."""
    for _ in range(passes):
        total, errors = terms[0], []
        for term in terms[1:]:
            before, total = total, total + term
            taken = total - before
            errors.append((before - (total - taken)) + (term - taken))
        terms = [*errors, total]
    return total, sum(errors, jnp.zeros_like(total))


def _product(x: Array, whole: Array, bound: int) -> list[Array]:
    """Terms that add up to `x * whole` exactly, for `abs(whole) <= bound`.

    Each multiplies factors of half a float's digits, so a fused multiply-add changes nothing.
    """
    digits = jnp.finfo(x.dtype).nmant + 1
    bits = digits // 2
    shifted = x * 2.0 ** (digits - bits) + x  # Veltkamp's split, which needs no bit cast
    head = shifted - (shifted - x)
    factors = []
    for shift in reversed(range(bits, bound.bit_length(), bits)):
        rest = lax.rem(whole, np.int32(2**shift))
        factors.append(whole - rest)
        whole = rest
    return [
        half * factor.astype(x.dtype) for factor in (*factors, whole) for half in (head, x - head)
    ]


@dataclass(frozen=True)
class _Integers(_Spaced):
    """Truncated toward zero. Counts up from the lower end, in numbers that cannot overflow."""

    def run(self, target: Target, *args: Array) -> Sequence[Array]:
        bits, gaps = max(8 * self.dtype.itemsize, 32), np.uint32(self.gaps)
        start, stop = (end.astype(f"{self.dtype.kind}{bits // 8}") for end in args)
        low, high = jnp.minimum(start, stop), jnp.maximum(start, stop)
        turn = lax.iota("uint32", self.count)
        turn = jnp.where(start <= stop, turn, gaps - turn)
        stride, spare = jnp.divmod((high - low).astype(f"uint{bits}"), gaps)
        guess_in = "float64" if target.cpu and gaps > _MAX_FLOAT32_FACTOR else "float32"
        with jax.enable_x64(True):  # for this kernel's own arithmetic only
            carried, fraction = _divide_product(spare.astype("uint32"), turn, gaps, guess_in)
        floor = low + (stride * turn + carried).astype(low.dtype)
        return [jnp.where((floor < 0) & (fraction != 0), floor + 1, floor).astype(self.dtype)]


def _divide_product(x: Array, y: Array, divisor: np.uint32, floats: str) -> tuple[Array, Array]:
    """`divmod(x * y, divisor)` in uint32, for factors up to `divisor`, which is below 2**31."""

    def carry(quotient: Array, rest: Array) -> tuple[Array, Array]:
        return quotient + (rest >= divisor), jnp.where(rest >= divisor, rest - divisor, rest)

    def short(x: Array, y: Any) -> tuple[Array, Array]:
        # A guess in floats is right or 1 short, so the rest is small and survives wrapping around.
        ratio = x.astype("int32").astype(floats) / divisor.astype(floats)
        guess = (ratio * y.astype("int32").astype(floats) - 0.5).astype("int32").astype("uint32")
        return carry(guess, x * y - guess * divisor)

    if floats == "float64" or divisor <= _MAX_FLOAT32_FACTOR:
        return short(x, y)
    per_block, spare = short(x, np.uint32(2**16))
    upper, lower = short(spare, y >> 16), short(x, y & 0xFFFF)
    return carry(per_block * (y >> 16) + upper[0] + lower[0], upper[1] + lower[1])


def interpolate_integers(count: int, start: Array, stop: Array) -> Array:
    """`count` points in the dtype of the ends."""
    return _Integers(count, start.dtype)(start, stop)[0]


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def interpolate(count: int, dtype: np.dtype, start: Array, stop: Array) -> Array:
    return _Floats(count, dtype)(start, stop)[0]


@interpolate.defjvp
def _interpolate_jvp(count: int, dtype: np.dtype, primals: Any, tangents: Any) -> Any:
    points = interpolate(count, dtype, *primals)
    wide, gaps = widened_dtype(dtype), max(count - 1, 1)
    turn = lax.iota(wide, count)
    moved = jnp.zeros(count, wide)
    for tangent, weight in zip(tangents, ((gaps - turn) / gaps, turn / gaps), strict=True):
        if tangent.dtype != jax.dtypes.float0 and tangent.ndim == 0:  # a packed end is constant
            moved += tangent.astype(wide) * weight
    return points, moved.astype(dtype)
