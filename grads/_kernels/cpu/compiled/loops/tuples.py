"""Row-major positions of tuples, and whether any lies outside its grid."""

from typing import Any

import numpy as np

from grads._kernels.cpu.compiled.loops.frame import BAD_INDEX, DONE, PLAN, buffer, plan_of, share
from grads._kernels.cpu.compiled.tuples import GRID


def build(index_dtype: str, tuple_length: str) -> Any:
    """With a constant length, LLVM unrolls each tuple and vectorises across them."""
    signed, unsigned = np.dtype(index_dtype).type, np.dtype(f"u{index_dtype}").type
    depth = int(tuple_length)

    def loop(frame: Any, piece: int, pieces: int, threads: int) -> int:
        plan = plan_of(frame, PLAN, GRID)
        tuples, flat = buffer(frame, 0, signed), buffer(frame, 2, np.int32)
        # In a tuple, the sizes stay in registers, where no store can change them.
        s, wraps = plan.sizes, plan.wraps != 0
        sizes = s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7]
        least = np.int32(0)
        for k in range(*share(flat.size, piece, pieces)):
            total, is_inside = np.int32(0), True
            for axis in range(depth):
                given, size = tuples[k * depth + axis], signed(sizes[axis])
                position = signed(given + (size if wraps & (given < 0) else signed(0)))
                is_inside &= unsigned(position) < unsigned(size)
                total = np.int32(total * size + position)
            total = total if is_inside else np.int32(-1)
            flat[k], least = total, min(least, total)
        return BAD_INDEX if least < 0 else DONE

    return loop
