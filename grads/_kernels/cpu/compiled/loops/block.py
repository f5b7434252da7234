"""A strided copy between a block of an array and an array of the block's shape."""

from typing import Any

import numpy as np

from grads._kernels.cpu.compiled import plans
from grads._kernels.cpu.compiled.loops.frame import DONE, PLAN, buffer, plan_of, share
from grads._kernels.cpu.compiled.loops.memory import clear, copy, inlined
from grads._kernels.cpu.compiled.loops.vectors import BATCH, keep_rolled, strided_mover

LAST = plans.MAX_BLOCK_RANK - 1
SHORTEST_MEMCPY = 16
CHUNK = 2048  # elements that are copied at a time, so that the block finds them in the cache


@inlined
def _elements_before(plan: Any, distance: int, total: int) -> int:
    """How many of the block's `total` elements lie less than `distance` past its first."""
    count = 0
    for axis in range(LAST + 1):
        steps = min(max(distance, 0) // plan.strides[axis], plan.counts[axis])
        total //= plan.counts[axis]
        count, distance = count + steps * total, distance - steps * plan.strides[axis]
        if steps == plan.counts[axis]:
            return count
    return count + (distance > 0)


def build(action: str, dtype: str) -> Any:
    """The buffers are (offset, x, value; x) to "assign", and (offset, x; x, value) to "extract"."""
    stored, extracts = np.dtype(dtype).type, action == "extract"
    has_vectors = dtype.startswith("uint")
    every_second, every_third = strided_mover(2, extracts), strided_mover(3, extracts)

    @inlined
    def move(x: Any, at: int, step: int, value: Any, start: int, count: int) -> None:
        if step == 1 and count >= SHORTEST_MEMCPY:
            if extracts:
                copy(value, start, x, at, count)
                clear(x, at, count)
            else:
                copy(x, at, value, start, count)
            return
        done = 0
        if has_vectors:
            while 2 <= step <= 3 and done + BATCH <= count:
                keep_rolled()
                if step == 2:
                    every_second(x, at + 2 * done, value, start + done)
                else:
                    every_third(x, at + 3 * done, value, start + done)
                done += BATCH
        for k in range(done, count):
            if extracts:
                value[start + k] = x[at + k * step]
                x[at + k * step] = 0
            else:
                x[at + k * step] = value[start + k]

    def loop(frame: Any, piece: int, pieces: int, threads: int) -> int:
        plan = plan_of(frame, PLAN, plans.BLOCK)
        x, value = (
            buffer(frame, 2 if extracts else 3, stored),
            buffer(frame, 3 if extracts else 2, stored),
        )
        offset = max(min(buffer(frame, 0, np.int64)[0], x.size - plan.reach), 0)
        run, step = plan.counts[LAST], plan.strides[LAST]
        rows, pitch = plan.counts[LAST - 1], plan.strides[LAST - 1]
        done, end = share(value.size, piece, pieces)
        given, copied, last = buffer(frame, 1, stored), x.size, x.size
        if plan.copies:  # then the pieces divide x, and each takes the block's elements in its own
            copied, last = share(x.size, piece, pieces)
            done = _elements_before(plan, copied - offset, value.size)
            end = _elements_before(plan, last - offset, value.size)
        while done < end:  # one plane of the last two axes at a time
            column, row, rest, at = done % run, done // run % rows, done // (run * rows), offset
            for axis in range(LAST - 2, -1, -1):
                at += rest % plan.counts[axis] * plan.strides[axis]
                rest //= plan.counts[axis]
            while row < rows and done < end:
                count, first = (
                    min(run - column, end - done, CHUNK),
                    at + row * pitch + column * step,
                )
                needed = first + (count - 1) * step + 1
                if copied < needed:
                    ahead = min(max(needed, copied + CHUNK), last)
                    copy(x, copied, given, copied, ahead - copied)
                    copied = ahead
                move(x, first, step, value, done, count)
                done, column = done + count, column + count
                if column == run:
                    row, column = row + 1, 0
        copy(x, copied, given, copied, last - copied)
        return DONE

    return loop
