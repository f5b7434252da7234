"""Evenly spaced points between two ends, exact wherever the dtype can hold them."""

from collections.abc import Sequence
from functools import reduce
from itertools import zip_longest
from operator import add
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from grads._core.packing import rounded, unpacked

Pair = tuple[Array, Array]  # a float and what rounding took from it: twice the digits
MAX_FLOAT32_FACTOR = 2**20  # up to here, a fraction times it is off by less than 1/2 in float32


def spaced_floats(ends: Sequence[Array], turn: Array, gaps: int, dtype: np.dtype) -> Array:
    """Steps outward from the point nearest zero, in about twice the digits of `dtype`.

    Nothing cancels on the way out, so the one rounding at the end finds each point that the dtype
    can hold. Each end is a real scalar or `packed`.
    """
    pivot, point, step, scale = _plan(ends, gaps, dtype)
    high, low = _sum([point[0], *_product(step[0], turn - pivot, gaps)])
    low += point[1] + (turn - pivot).astype(dtype) * step[1]
    not_finite = rounded(ends[0], dtype) + rounded(ends[1], dtype)
    return jnp.where(jnp.isnan(step[0]), not_finite, (high + low) * (1 / scale))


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


def spaced_integers(start: Array, stop: Array, count: int, guess_in: str = "float32") -> Array:
    """Truncated toward zero. Counts up from the lower end, in numbers that cannot overflow."""
    dtype, bits, gaps = start.dtype, max(8 * start.itemsize, 32), np.uint32(max(count - 1, 1))
    start, stop = (end.astype(f"{dtype.kind}{bits // 8}") for end in (start, stop))
    low, high = jnp.minimum(start, stop), jnp.maximum(start, stop)
    turn = lax.iota("uint32", count)
    turn = jnp.where(start <= stop, turn, gaps - turn)
    stride, spare = jnp.divmod((high - low).astype(f"uint{bits}"), gaps)
    with jax.enable_x64(True):  # for this kernel's own arithmetic only
        carried, fraction = _divide_product(spare.astype("uint32"), turn, gaps, guess_in)
    floor = low + (stride * turn + carried).astype(low.dtype)
    return jnp.where((floor < 0) & (fraction != 0), floor + 1, floor).astype(dtype)


def _divide_product(x: Array, y: Array, divisor: np.uint32, floats: str) -> tuple[Array, Array]:
    """`divmod(x * y, divisor)` in uint32, for factors up to `divisor`, which is below 2**31."""

    def carry(quotient: Array, rest: Array) -> tuple[Array, Array]:
        return quotient + (rest >= divisor), jnp.where(rest >= divisor, rest - divisor, rest)

    def short(x: Array, y: Any) -> tuple[Array, Array]:
        # A guess in floats is right or 1 short, so the rest is small and survives wrapping around.
        ratio = x.astype("int32").astype(floats) / divisor.astype(floats)
        guess = (ratio * y.astype("int32").astype(floats) - 0.5).astype("int32").astype("uint32")
        return carry(guess, x * y - guess * divisor)

    if floats == "float64" or divisor <= MAX_FLOAT32_FACTOR:
        return short(x, y)
    per_block, spare = short(x, np.uint32(2**16))
    upper, lower = short(spare, y >> 16), short(x, y & 0xFFFF)
    return carry(per_block * (y >> 16) + upper[0] + lower[0], upper[1] + lower[1])
