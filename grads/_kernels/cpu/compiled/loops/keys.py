"""Order keys, as the reference defines them, and passes over lists of them."""

from typing import Any

from llvmlite import ir
from numba import types

from grads._kernels.cpu.compiled.loops.lanes import LANES, across_lanes, lane, load, store, where
from grads._kernels.cpu.compiled.loops.memory import I64, element, inlined, low_level
from grads._kernels.cpu.compiled.loops.shuffles import bit_count
from grads._kernels.cpu.compiled.loops.vectors import WORD, keep_rolled, splat


@low_level
def last_key(keys: Any) -> Any:
    """The largest key of a span's or a vector's type. Its complement is the smallest."""
    return types.int64, lambda *_: I64(keys.dtype.maxval)


@inlined
def keys_of(bits: Any, infinity: int, flip: int) -> Any:
    if infinity:
        size = bits & last_key(bits)
        bits = where(size > infinity, last_key(bits), where(bits < 0, 0 - size, size))
    return bits ^ flip


@inlined
def write_keys(plan: Any, keys: Any, x: Any, start: int, count: int) -> None:
    """The keys of `count` elements of `x`, and then anything up to a whole vector."""
    infinity, flip = plan.infinity, plan.flip
    for k in range(0, count, LANES):
        keep_rolled()
        store(keys, k, LANES, keys_of(load(x, start + k, min(count - k, LANES), 0), infinity, flip))


def _comparer(relation: str) -> Any:
    """A function whose bit `k` compares `keys[at + k]` with a key. It reads a whole word."""

    def emit(context: Any, builder: Any, keys: Any, at: Any, key: Any) -> Any:
        first = element(context, builder, keys, at, I64(WORD))
        vector = ir.VectorType(first.type.pointee, WORD)
        given = builder.load(builder.bitcast(first, vector.as_pointer()), align=1)
        holds = builder.icmp_signed(relation, given, splat(builder, key, vector))
        return builder.bitcast(holds, I64)

    return low_level(lambda *kinds: (types.int64, emit))


bits_below, bits_at, bits_above = map(_comparer, ("<", "==", ">"))


@inlined
def first_bits(count: int) -> int:
    return -1 if count >= WORD else (1 << count) - 1


@inlined
def count_up_to(keys: Any, start: int, count: int, key: int) -> int:
    total = count
    for k in range(0, count, WORD):
        keep_rolled()
        total -= bit_count(bits_above(keys, start + k, key) & first_bits(count - k))
    return total


_smaller = inlined(lambda a, b: where(b < a, b, a))
_smallest = across_lanes(_smaller)


@inlined
def least_from(keys: Any, start: int, count: int, floor: int, flip: int) -> int:
    """The least `key ^ flip` that is at least `floor`."""
    last = last_key(keys)
    least = load(keys, start, 0, last)
    for k in range(0, count, LANES):
        keep_rolled()
        some = load(keys, start + k, min(count - k, LANES), last ^ flip) ^ flip
        least = _smaller(least, where(some < floor, last, some))
    return lane(_smallest(least), 0)


@inlined
def halfway(low: int, high: int) -> int:
    """Rounded down, and with no overflow."""
    return (low & high) + ((low ^ high) >> 1)
