"""Finds the matrices that are all zeros, or clears those that were. Most take one glance."""

from typing import Any

import numpy as np

from grads._kernels.cpu.compiled.linalg import PADDING
from grads._kernels.cpu.compiled.loops.frame import (
    DONE,
    PLAN,
    address_of_buffer,
    buffer,
    plan_of,
    share,
)
from grads._kernels.cpu.compiled.loops.memory import clear, span_at


def build(dtype: str) -> Any:
    """The buffers are (matrices; uses), or to clear in place (matrices, uses; matrices)."""
    word = np.dtype(dtype).type

    def loop(frame: Any, piece: int, pieces: int, threads: int) -> int:
        plan, uses = plan_of(frame, PLAN, PADDING), buffer(frame, 1, np.float32)
        size, clears = plan.words, frame.args.size == 2
        x = span_at(address_of_buffer(frame, 2 * clears), uses.size * size, word)
        start, end = share(uses.size, piece, pieces)
        for k in range(start, end):
            if not clears:
                at = 0
                while at < size and x[k * size + at] == 0:
                    at += 1
                uses[k] = at < size
            elif uses[k] == 0:
                clear(x, k * size, size)
        return DONE

    return loop
