"""Repetition by counts, and the sums of its runs. No count leads outside a buffer."""

from typing import Any

import numpy as np

from grads._kernels.cpu.compiled import plans
from grads._kernels.cpu.compiled.loops.arithmetic import Format
from grads._kernels.cpu.compiled.loops.frame import DONE, PLAN, buffer, divide_up, plan_of, share
from grads._kernels.cpu.compiled.loops.memory import clear, inlined, span_at, stack_array
from grads._kernels.cpu.compiled.loops.vectors import (
    BATCH,
    batch_is_below,
    fill_batch,
    load_batch,
    short_sum,
)

CHUNK = 256  # sums that are kept at a time
_sums = stack_array(2 * CHUNK)


@inlined
def _total(counts: Any, start: int, end: int) -> int:
    total = 0
    for k in range(start, end):
        total += max(counts[k], 0)
    return total


def build(action: str, dtype: str) -> Any:
    """The buffers are (counts, x; copies) to "repeat", and (counts, copies; x) to "sum"."""
    stored, working, widen, narrow = Format.of(dtype)
    repeats, is_plain_float = action == "repeat", dtype in ("float32", "float64")
    has_batches = dtype.startswith("uint") if repeats else is_plain_float

    @inlined
    def repeat_batch(counts: Any, first: int, x: Any, at: int, copies: Any, to: int) -> int:
        """Short runs of scalars, with no branch on their lengths; gives their total.

        Each next run overwrites the surplus of the one before.
        """
        lengths, values, total = load_batch(counts, first), load_batch(x, at), 0
        for turn in range(BATCH):
            fill_batch(copies, to + total, values[turn])
            total += lengths[turn]
        return total

    @inlined
    def add_up_batch(counts: Any, first: int, x: Any, at: int, copies: Any, to: int) -> int:
        lengths, total = load_batch(counts, first), 0
        for turn in range(BATCH):
            x[at + turn] = short_sum(copies, to + total, lengths[turn])
            total += lengths[turn]
        return total

    @inlined
    def repeat(x: Any, at: int, copies: Any, to: int, count: int, width: int) -> None:
        if width == 1:
            value = x[at]
            for k in range(count):
                copies[to + k] = value
            return
        for k in range(count):
            for w in range(width):
                copies[to + k * width + w] = x[at + w]

    @inlined
    def add_up(x: Any, at: int, copies: Any, to: int, count: int, width: int) -> None:
        if is_plain_float:  # noqa: SIM102 (alone, it lets Numba drop the branch before typing it)
            if width == 1 and count <= BATCH:
                x[at] = short_sum(copies, to, count)
                return
        if width == 1:
            total = working(0)
            for k in range(count):
                total += widen(copies[to + k])
            x[at] = narrow(total)
            return
        sums = span_at(_sums(), CHUNK, working)
        for first in range(0, width, CHUNK):
            chunk = min(CHUNK, width - first)
            clear(sums, 0, chunk)
            for k in range(count):
                for w in range(chunk):
                    sums[w] += widen(copies[to + k * width + first + w])
            for w in range(chunk):
                x[at + first + w] = narrow(sums[w])

    one_run, one_batch = (repeat, repeat_batch) if repeats else (add_up, add_up_batch)

    def loop(frame: Any, piece: int, pieces: int, threads: int) -> int:
        plan, counts = plan_of(frame, PLAN, plans.RUNS), buffer(frame, 0, np.int32)
        x, copies = (
            buffer(frame, 1 if repeats else 2, stored),
            buffer(frame, 2 if repeats else 1, stored),
        )
        length, size, width = plan.length, plan.size, plan.width
        # Each share adds up the counts before its own, which only long rows make up for.
        shares = divide_up(pieces if width >= pieces else threads, plan.outer)
        for tile in range(*share(plan.outer * shares, piece, pieces)):
            o, row = tile // shares, tile // shares // plan.count_repeat % plan.count_rows * length
            first, last = share(length, tile % shares, shares)
            done, end = min(_total(counts, row, row + first), size), size
            if tile % shares < shares - 1:
                end = min(done + _total(counts, row + first, row + last), size)
            i = first
            while i < last:
                at, to = (o * length + i) * width, (o * size + done) * width
                if has_batches:  # alone, so that Numba drops the branch before typing it
                    has_room = width == 1 and i + BATCH <= last and done + BATCH * BATCH <= end
                    if has_room and batch_is_below(counts, row + i, BATCH + 1):
                        i, done = i + BATCH, done + one_batch(counts, row + i, x, at, copies, to)
                        continue
                count = min(max(counts[row + i], 0), end - done)
                one_run(x, at, copies, to, count, width)
                i, done = i + 1, done + count
            if repeats:
                clear(copies, (o * size + done) * width, (end - done) * width)
        return DONE

    return loop
