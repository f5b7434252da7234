"""A stable quicksort on vectors that finishes only the stretches which hold a wanted rank.

`keys` and `places` are two lists side by side, with room for twice their entries and some slack.
`wanted` is (result, offset, count, ranks, offset); with no ranks, the first `count` are wanted.
"""

from typing import Any

import numpy as np

from grads._kernels.cpu.compiled.loops.keys import (
    bits_above,
    bits_at,
    count_up_to,
    first_bits,
    halfway,
    last_key,
    least_from,
)
from grads._kernels.cpu.compiled.loops.lanes import LANES, filled, load, store, where
from grads._kernels.cpu.compiled.loops.memory import clear, copy, inlined, span_at, stack_array
from grads._kernels.cpu.compiled.loops.shuffles import bit_count, pack_batch
from grads._kernels.cpu.compiled.loops.vectors import BATCH, WORD, first_bit, keep_rolled
from grads._kernels.cpu.compiled.order import SLACK

LEAF = 64  # so few keys are ranked fastest by comparing all pairs
MOST_EXTRACTED = 8  # so few leading keys are found fastest one at a time
MAX_DEPTH = 32  # the smaller side of a split is done first, so sizes halve on the way down
_pending, _leaf = stack_array(3 * MAX_DEPTH), stack_array(LEAF // 2)


@inlined
def room_for(count: int) -> int:
    return 2 * count + (MAX_DEPTH + 1) * SLACK


@inlined
def _is_wanted(wanted: Any, rank: int, size: int) -> bool:
    _, _, count, ranks, first = wanted
    found = ranks.size == 0 and rank < count
    for k in range(count if ranks.size else 0):
        keep_rolled()
        found |= np.uint64(ranks[first + k] - rank) < np.uint64(size)
    return found


@inlined
def _deliver(wanted: Any, rank: int, size: int, places: Any, start: int) -> None:
    """Write what is wanted of a sorted stretch that begins at `rank`."""
    result, to, count, ranks, first = wanted
    if ranks.size == 0:
        copy(result, to + rank, places, start, min(size, count - rank))
    for k in range(count if ranks.size else 0):
        keep_rolled()
        if 0 <= ranks[first + k] - rank < size:
            result[to + k] = places[start + ranks[first + k] - rank]


@inlined
def _extract(keys: Any, places: Any, start: int, size: int, result: Any, to: int, end: int) -> None:
    floor = ~last_key(keys)
    while to < end:
        least = least_from(keys, start, size, floor, 0)
        for k in range(0, size, WORD):
            keep_rolled()
            bits = bits_at(keys, start + k, least) & first_bits(size - k)
            while bits and to < end:
                result[to] = places[start + k + first_bit(bits)]
                bits, to = bits & (bits - 1), to + 1
        floor = least + 1


@inlined
def _sort_leaf(keys: Any, places: Any, start: int, size: int, in_order: Any) -> None:
    ranks = span_at(_leaf(), LEAF, np.int32)
    for k in range(0, size, 2 * LANES):
        first, second = load(keys, start + k, LANES, 0), load(keys, start + k + LANES, LANES, 0)
        of_first = of_second = filled(0, np.int32)
        for other in range(start, start + size):
            keep_rolled()
            of_first = where(first > keys[other], of_first + 1, of_first)
            of_second = where(second > keys[other], of_second + 1, of_second)
        store(ranks, k, LANES, of_first)
        store(ranks, k + LANES, LANES, of_second)
    total = 0
    for k in range(size):
        keep_rolled()
        in_order[ranks[k]] = places[start + k]
        total += ranks[k]
    if 2 * total < size * (size - 1):  # equal keys got one rank
        seen = span_at(_leaf(), LEAF, np.int32)
        clear(seen, 0, LEAF)
        for k in range(size):
            keep_rolled()
            in_order[ranks[k] + seen[ranks[k]]] = places[start + k]
            seen[ranks[k]] += 1


@inlined
def _middle(a: int, b: int, c: int) -> int:
    return max(min(a, b), min(max(a, b), c))


@inlined
def _pivot(keys: Any, start: int, size: int) -> tuple[int, int]:
    """A key and how many are at most that: all only if all are equal.

    Each split sets a sixteenth of the keys apart, or bounds a large group of equal ones, or halves
    the span of their values. So no input makes the work quadratic.
    """
    step = size // 9
    at = start + step // 2
    pivot: Any = np.int64(
        _middle(
            _middle(keys[at], keys[at + 3 * step], keys[at + 6 * step]),
            _middle(keys[at + step], keys[at + 4 * step], keys[at + 7 * step]),
            _middle(keys[at + 2 * step], keys[at + 5 * step], keys[at + 8 * step]),
        )
    )
    up_to, first = count_up_to(keys, start, size, pivot), ~last_key(keys)
    if 16 * min(up_to, size - up_to) >= size:
        return pivot, up_to
    below = count_up_to(keys, start, size, pivot - 1) if pivot > first else 0
    if 8 * (up_to - below) >= size:
        return (pivot - 1, below) if up_to == size and below else (pivot, up_to)
    low, high = least_from(keys, start, size, first, 0), ~least_from(keys, start, size, first, -1)
    return halfway(low, high), count_up_to(keys, start, size, halfway(low, high))


@inlined
def _pack(keys: Any, places: Any, to: int, start: int, size: int, pivot: int, flip: int) -> None:
    """Copy the entries above the pivot, or with `flip` the others. `to` may be `start`."""
    for at in range(start, start + size, WORD):
        keep_rolled()
        bits = (bits_above(keys, at, pivot) ^ flip) & first_bits(start + size - at)
        for k in range(0, WORD, BATCH):
            place = to + bit_count(bits & ((1 << k) - 1))
            pack_batch(keys, place, keys, at + k, bits >> k)
            pack_batch(places, place, places, at + k, bits >> k)
        to += bit_count(bits)


@inlined
def arrange(keys: Any, places: Any, size: int, rank: int, wanted: Any) -> None:
    """Deliver the wanted places of `size` entries, the least of which has `rank`."""
    result, to, count, ranks, _ = wanted
    pending, in_order = (
        span_at(_pending(), 3 * MAX_DEPTH, np.int64),
        span_at(_leaf(), LEAF, np.int32),
    )
    start, depth = 0, 0
    while True:
        if size == 0 or not _is_wanted(wanted, rank, size):
            pass
        elif ranks.size == 0 and count - rank <= min(MOST_EXTRACTED, size // 4):
            _extract(keys, places, start, size, result, to + rank, to + count)
        elif size <= LEAF:
            _sort_leaf(keys, places, start, size, in_order)
            _deliver(wanted, rank, size, in_order, 0)
        else:
            pivot, low = _pivot(keys, start, size)
            if low < size:
                high = size - low
                wants_low = _is_wanted(wanted, rank, low)
                wants_both = wants_low and _is_wanted(wanted, rank + low, high)
                # Of two sides, the smaller moves past the end and is done first.
                is_low_next = low < high if wants_both else wants_low
                flip, moved = -int(is_low_next), start + size + SLACK if wants_both else start
                for side in range(1 + wants_both):
                    keep_rolled()
                    _pack(keys, places, start if side else moved, start, size, pivot, flip ^ -side)
                if wants_both:
                    pending[depth], pending[depth + 1] = start, high if is_low_next else low
                    pending[depth + 2], depth = rank + low * is_low_next, depth + 3
                start, size, rank = (moved, low, rank) if is_low_next else (moved, high, rank + low)
                continue
            _deliver(wanted, rank, size, places, start)
        if depth == 0:
            return
        depth -= 3
        start, size, rank = pending[depth], pending[depth + 1], pending[depth + 2]
