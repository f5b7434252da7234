"""The positions at the wanted ranks of each row.

A sample of a long row gives a range of keys, and only the elements in it are sorted: the range
around the wanted ranks, or each thread's share of a whole sort.
"""

from typing import Any

import numpy as np

from grads._kernels.cpu.compiled.loops.frame import (
    DONE,
    NO_MEMORY,
    PLAN,
    buffer,
    divide_up,
    plan_of,
    share,
)
from grads._kernels.cpu.compiled.loops.keys import (
    bits_above,
    bits_below,
    count_up_to,
    first_bits,
    halfway,
    last_key,
    write_keys,
)
from grads._kernels.cpu.compiled.loops.lanes import LANES, lane_numbers, store
from grads._kernels.cpu.compiled.loops.memory import (
    copy,
    free,
    inlined,
    malloc,
    prefetch,
    span_at,
    stack_array,
)
from grads._kernels.cpu.compiled.loops.quicksort import arrange, room_for
from grads._kernels.cpu.compiled.loops.shuffles import bit_count, locate_batch, pack_batch
from grads._kernels.cpu.compiled.loops.vectors import BATCH, LINE_BYTES, WORD, keep_rolled
from grads._kernels.cpu.compiled.order import FINISH, ORDER, PARTS, SIFT, SLACK

SHORTEST_SAMPLED, SHORTEST_SHARED = 2**12, 2**14
SAMPLED_ONE_IN, MOST_SAMPLED = 64, 2**12
DEVIATIONS = 3  # a range misses a wanted rank a few times in a thousand, and is then given up
BLOCK, AHEAD = 256, 1024
_block = stack_array(BLOCK + 8)


@inlined
def _sample(plan: Any, keys: Any, x: Any, origin: int) -> int:
    count = min(plan.length // SAMPLED_ONE_IN, MOST_SAMPLED)
    step = plan.length // count
    for k in range(count):
        keep_rolled()
        jitter = (k * 40503 & 0xFFFF) * step >> 16  # so that periodic data is sampled fairly
        keys[k] = x[origin + k * step + jitter]
    write_keys(plan, keys, keys, 0, count)
    return count


@inlined
def _key_at(sample: Any, size: int, rank: int) -> int:
    """A key that has just `rank` of the sample at or below it, or else the least that has more."""
    low, high = ~last_key(sample), last_key(sample)
    if rank <= 0 or rank >= size:
        return low if rank <= 0 else high
    while low < high:
        middle = halfway(low, high)
        up_to = count_up_to(sample, 0, size, middle)
        if up_to == rank:
            return middle
        low, high = (middle + 1, high) if up_to < rank else (low, middle)
    return low


@inlined
def _in_sample(rank: int, length: int, size: int, deviations: int) -> int:
    mean = rank * size / length
    return int(mean + deviations * (np.sqrt(mean * (1 - mean / size)) + 1))


@inlined
def _sift(
    plan: Any, x: Any, origin: int, bounds: Any, low: int, high: int, block: Any, into: Any
) -> tuple[int, int]:
    """List the elements whose keys are in [low, high]. Counts those below, and those listed."""
    (first, end), (keys, places, start) = bounds, into
    below, to = 0, start
    for at in range(first, end, BLOCK):
        count = min(BLOCK, end - at)
        write_keys(plan, block, x, origin + at, count)
        for word in range(0, count, WORD):
            keep_rolled()
            for k in range(0, WORD, LANES):
                prefetch(x, origin + at + word + k + AHEAD)
            under = bits_below(block, word, low) & first_bits(count - word)
            bits = ~(under | bits_above(block, word, high)) & first_bits(count - word)
            below += bit_count(under)
            if bits:
                for k in range(0, WORD, BATCH):
                    place = to + bit_count(bits & ((1 << k) - 1))
                    pack_batch(keys, place, block, word + k, bits >> k)
                    locate_batch(places, place, at + word + k, bits >> k)
                to += bit_count(bits)
    return below, to - start


@inlined
def _part_start(length: int, row: int, part: int) -> int:
    return row * (length + PARTS * SLACK) + share(length, part, PARTS)[0] + part * SLACK


def build(dtype: str) -> Any:
    """The buffers are (x, ranks; positions).

    The first of two stages gives (counts, keys, places) in place of the positions, and the second
    takes these after the ranks.
    """
    key, key_bytes = np.dtype(dtype).type, np.dtype(dtype).itemsize

    def loop(frame: Any, piece: int, pieces: int, threads: int) -> int:
        plan, x, ranks = (
            plan_of(frame, PLAN, ORDER),
            buffer(frame, 0, key),
            buffer(frame, 1, np.int32),
        )
        length, count, stage = plan.length, plan.count, plan.stage
        result, counts = buffer(frame, frame.args.size, np.int32), buffer(frame, 2, np.int32)
        shares = 1
        if stage == SIFT:  # each piece samples anew, so there are no more than threads
            shares, pieces = PARTS, threads
        elif not plan.is_sparse and length >= SHORTEST_SHARED:
            shares = divide_up(threads, plan.rows)
        first_tile, end_tile = share(plan.rows * shares, piece, pieces)
        if piece >= pieces or first_tile == end_tile:
            return DONE
        room = room_for(MOST_SAMPLED if stage == SIFT else length) // LANES * LANES
        memory = malloc(room * (key_bytes + 4) + LINE_BYTES)
        if memory == 0:
            return NO_MEMORY
        aligned, staged = memory + -memory % LINE_BYTES, _block()
        keys, places = (
            span_at(aligned, room, key),
            span_at(aligned + room * key_bytes, room, np.int32),
        )
        block = span_at(staged + -staged % LINE_BYTES, BLOCK, key)
        sifted_keys, sifted_places = keys, places
        if stage:
            sifted_keys, sifted_places = buffer(frame, 3, key), buffer(frame, 4, np.int32)
        is_sampled = length >= SHORTEST_SAMPLED and (plan.is_sparse or shares > 1)
        low, high = ~last_key(keys), last_key(keys)
        for tile in range(first_tile, end_tile):
            row, part = (tile // shares, tile % shares) if shares > 1 else (tile, 0)
            origin, first_rank = row * length, row * count if plan.rank_rows > 1 else 0
            least, most = (length, 0) if ranks.size else (0, count - 1)
            for k in range(first_rank, first_rank + count if ranks.size else 0):
                keep_rolled()
                least, most = min(least, ranks[k]), max(most, ranks[k])
            if is_sampled and stage != FINISH and (stage != SIFT or not part or tile == first_tile):
                size = _sample(plan, keys, x, origin)
                lower, upper = share(size, part, shares)
                if plan.is_sparse:
                    lower = _in_sample(least, length, size, -DEVIATIONS)
                    upper = _in_sample(most, length, size, DEVIATIONS)
                low, high = _key_at(keys, size, lower), _key_at(keys, size, upper)
                if part and not plan.is_sparse:  # the share before has its last key
                    if low == high:
                        continue
                    low += 1
            below, size = 0, 0
            if stage == FINISH:
                for k in range(PARTS):
                    keep_rolled()
                    at, found = _part_start(length, row, k), counts[2 * (row * PARTS + k) + 1]
                    copy(keys, size, sifted_keys, at, found)
                    copy(places, size, sifted_places, at, found)
                    below, size = below + counts[2 * (row * PARTS + k)], size + found
            elif is_sampled:
                bounds = share(length, part, PARTS) if stage else (0, length)
                into = sifted_keys, sifted_places, _part_start(length, row, part) if stage else 0
                below, size = _sift(plan, x, origin, bounds, low, high, block, into)
                if stage == SIFT:
                    counts[2 * tile], counts[2 * tile + 1] = below, size
                    continue
            if not is_sampled or (plan.is_sparse and (below > least or below + size <= most)):
                below, size = 0, length
                write_keys(plan, keys, x, origin, length)
                for k in range(0, length, LANES):
                    keep_rolled()
                    prefetch(x, origin + length + k)
                    store(places, k, LANES, lane_numbers() + k)
            arrange(keys, places, size, below, (result, row * count, count, ranks, first_rank))
        free(memory)
        return DONE

    return loop
