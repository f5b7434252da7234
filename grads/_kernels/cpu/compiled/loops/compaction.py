"""Counts, packs and spreads the entries that a mask picks, one word of the mask at a time."""

from typing import Any

import numpy as np

from grads._kernels.cpu.compiled.compaction import COMPACTION
from grads._kernels.cpu.compiled.loops.frame import DONE, PLAN, buffer, divide_up, plan_of, share
from grads._kernels.cpu.compiled.loops.memory import clear, copy, inlined
from grads._kernels.cpu.compiled.loops.shuffles import (
    batch_spreader,
    bit_count,
    locate_batch,
    pack_batch,
    true_bits,
)
from grads._kernels.cpu.compiled.loops.vectors import BATCH, WORD, first_bit, keep_rolled

_spread_over_base, _spread_over_zeros = batch_spreader(True), batch_spreader(False)


@inlined
def _bits(mask: Any, at: int, count: int) -> int:
    if count == WORD:
        return true_bits(mask, at)
    bits = 0
    for k in range(count):
        keep_rolled()
        bits |= int(mask[at + k] != 0) << k
    return bits


@inlined
def _count(mask: Any, start: int, end: int) -> int:
    total, rest = 0, (end - start) % WORD
    for at in range(start, end - rest, WORD):
        total += bit_count(true_bits(mask, at))
    return total + bit_count(_bits(mask, end - rest, rest))


@inlined
def _before(bits: int, lane: int) -> int:
    return bit_count(bits & ((1 << lane) - 1))


def _count_rows(frame: Any, piece: int, pieces: int, threads: int) -> int:
    plan, mask = plan_of(frame, PLAN, COMPACTION), buffer(frame, 0, np.uint8)
    counts = buffer(frame, 1, np.int32)
    for row in range(*share(plan.outer, piece, pieces)):
        counts[row] = _count(mask, row * plan.length, (row + 1) * plan.length)
    return DONE


def build(action: str, dtype: str = "") -> Any:
    """The buffers are (mask; counts) to "count". The others start with mask and limits.

    Then come (; packed) to "locate", (spread; packed) to "compress", and (packed, base; spread) to
    "expand", where the base may be left out.
    """
    if action == "count":
        return _count_rows
    stored, has_batches = np.dtype(dtype).type, dtype.startswith("uint")
    locates, expands = action == "locate", action == "expand"

    @inlined
    def move_scalars(
        plan: Any, spread: Any, base: Any, at: int, packed: Any, to: int, bits: int
    ) -> None:
        """With no branch on the bits. It may touch a batch past the word's last packed entry."""
        for k in range(0, WORD, BATCH):
            place = to + _before(bits, k)
            if locates:
                locate_batch(packed, place, at + k, bits >> k)
            elif not expands:
                pack_batch(packed, place, spread, at + k, bits >> k)
            elif plan.zeroes:
                _spread_over_zeros(spread, base, at + k, packed, place, bits >> k)
            else:
                _spread_over_base(spread, base, at + k, packed, place, bits >> k)

    @inlined
    def move_rows(
        width: int, spread: Any, at: int, packed: Any, to: int, end: int, bits: int
    ) -> None:
        while bits:
            row = at + first_bit(bits)
            if to >= end:
                if expands:
                    clear(spread, row * width, width)
            elif locates:
                packed[to] = row
            elif expands:
                copy(spread, row * width, packed, to * width, width)
            else:
                copy(packed, to * width, spread, row * width, width)
            bits, to = bits & (bits - 1), to + 1

    @inlined
    def fill_gaps(plan: Any, spread: Any, base: Any, at: int, count: int, bits: int) -> None:
        """Each run of rows whose bits are clear."""
        start = 0
        while start < count:
            stop = first_bit(bits) if bits else count
            first, size = (at + start) * plan.width, (stop - start) * plan.width
            if size and plan.zeroes:
                clear(spread, first, size)
            elif size and plan.copies:
                copy(spread, first, base, first, size)
            bits, start = bits & (bits - 1), stop + 1

    def loop(frame: Any, piece: int, pieces: int, threads: int) -> int:
        plan, mask = plan_of(frame, PLAN, COMPACTION), buffer(frame, 0, np.uint8)
        limits, result = buffer(frame, 1, np.int32), buffer(frame, frame.args.size, stored)
        given, base = buffer(frame, 2, stored), buffer(frame, frame.args.size - 1, stored)
        spread, packed = (result, given) if expands else (given, result)
        length, size, width = plan.length, plan.size, plan.width
        # Each share counts the entries before its own, which only long rows make up for.
        shares = divide_up(pieces if width >= pieces else threads, plan.outer)
        for tile in range(*share(plan.outer * shares, piece, pieces)):
            o, part = tile // shares, tile % shares
            row = o // plan.mask_repeat % plan.mask_rows
            limit, origin = min(max(limits[row], 0), size), row * length
            first, last = share(length, part, shares)
            done = _count(mask, origin, origin + first)
            if not expands and part < shares - 1:
                end = min(done + _count(mask, origin + first, origin + last), limit)
            else:
                end = limit
            to, end = o * size + min(done, end), o * size + end
            for i in range(first, last, WORD):
                count, at = min(WORD, last - i), i if locates else o * length + i
                bits = _bits(mask, origin + i, count)
                after = to + bit_count(bits)
                if has_batches:  # noqa: SIM102 (alone, Numba drops the branch before typing it)
                    if bits and width == 1 and count == WORD and after + BATCH <= end:
                        move_scalars(plan, spread, base, at, packed, to, bits)
                        to = after
                        continue
                if expands:
                    fill_gaps(plan, spread, base, at, count, bits)
                move_rows(width, spread, at, packed, to, end, bits)
                to = min(after, end)
            if not expands:
                clear(packed, to * width, (end - to) * width)
                first, last = share(size - limit, part, shares)
                clear(packed, (o * size + limit + first) * width, (last - first) * width)
        return DONE

    return loop
