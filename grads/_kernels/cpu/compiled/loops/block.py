"""A strided copy between a block of an array and an array of the block's shape."""

from typing import Any

import numpy as np

from grads._kernels.cpu.compiled import plans
from grads._kernels.cpu.compiled.loops.frame import DONE, PLAN, buffer, plan_of, share
from grads._kernels.cpu.compiled.loops.memory import clear, copy, inlined

LAST = plans.MAX_BLOCK_RANK - 1
SHORTEST_MEMCPY = 16


def build(action: str, dtype: str) -> Any:
    """The buffers are (offset, x, value; x) to "assign", and (offset, x; x, value) to "extract"."""
    stored, extracts = np.dtype(dtype).type, action == "extract"

    @inlined
    def move(x: Any, at: int, step: int, value: Any, start: int, count: int) -> None:
        if step == 1 and count >= SHORTEST_MEMCPY:
            if extracts:
                copy(value, start, x, at, count)
                clear(x, at, count)
            else:
                copy(x, at, value, start, count)
            return
        for k in range(count):
            if extracts:
                value[start + k] = x[at + k * step]
                x[at + k * step] = 0
            else:
                x[at + k * step] = value[start + k]

    def loop(frame: Any, piece: int, pieces: int) -> int:
        plan = plan_of(frame, PLAN, plans.BLOCK)
        x, value = (
            buffer(frame, 2 if extracts else 3, stored),
            buffer(frame, 3 if extracts else 2, stored),
        )
        offset = max(min(buffer(frame, 0, np.int64)[0], x.size - plan.reach), 0)
        run, step = plan.counts[LAST], plan.strides[LAST]
        rows, pitch = plan.counts[LAST - 1], plan.strides[LAST - 1]
        done, end = share(value.size, piece, pieces)
        while done < end:  # one plane of the last two axes at a time
            column, row, rest, at = done % run, done // run % rows, done // (run * rows), offset
            for axis in range(LAST - 2, -1, -1):
                at += rest % plan.counts[axis] * plan.strides[axis]
                rest //= plan.counts[axis]
            while row < rows and done < end:
                count = min(run - column, end - done)
                move(x, at + row * pitch + column * step, step, value, done, count)
                done, row, column = done + count, row + 1, 0
        return DONE

    return loop
