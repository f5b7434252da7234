"""The gradient of cross-entropy in one pass."""

from typing import Any

import numpy as np

from grads._kernels.cpu.compiled.loops.arithmetic import Format
from grads._kernels.cpu.compiled.loops.frame import DONE, buffer, share
from grads._kernels.cpu.compiled.loops.lanes import (
    LANES,
    exp_of_negative,
    lane_numbers,
    load,
    store,
    where,
)
from grads._kernels.cpu.compiled.loops.memory import clear, inlined, span_at, stack_array
from grads._kernels.cpu.compiled.loops.vectors import keep_rolled

BLOCK = 1024  # elements of half precision that are widened at a time
_widened = stack_array(BLOCK // 2)


def build(dtype: str) -> Any:
    """The buffers are (x, the parts of a `Slope`; gradient)."""
    stored, working, widen, narrow = Format.of(dtype)
    is_half = stored != working

    @inlined
    def write(x: Any, out: Any, at: int, count: int, terms: Any, label: int) -> None:
        peak, scale, offset, at_label = terms
        others = exp_of_negative(load(x, at, count, peak) - peak) * scale - offset
        store(out, at, count, where(lane_numbers() == label, at_label, others))

    def loop(frame: Any, piece: int, pieces: int, threads: int) -> int:
        x, labels, peaks = (
            buffer(frame, 0, stored),
            buffer(frame, 1, np.int32),
            buffer(frame, 2, working),
        )
        scales, offsets = buffer(frame, 3, working), buffer(frame, 4, working)
        at_labels, gradient = buffer(frame, 5, working), buffer(frame, 6, stored)
        block = span_at(_widened(), BLOCK, working)
        source = block if is_half else buffer(frame, 0, working)
        target = block if is_half else buffer(frame, 6, working)
        length = x.size // labels.size
        # Last piece first: the end of the logits is still in the cache after the forward pass.
        for row in range(*share(labels.size, pieces - 1 - piece, pieces)):
            label, terms = labels[row], (peaks[row], scales[row], offsets[row], at_labels[row])
            if label < 0:
                clear(gradient, row * length, length)
                continue
            for done in range(0, length, BLOCK):
                at, count = row * length + done, min(BLOCK, length - done)
                start, whole = 0 if is_half else at, count - count % LANES
                for k in range(count if is_half else 0):
                    block[k] = widen(x[at + k])
                for k in range(0, whole, LANES):
                    keep_rolled()
                    write(source, target, start + k, LANES, terms, label - done - k)
                if whole < count:
                    write(source, target, start + whole, count - whole, terms, label - done - whole)
                for k in range(count if is_half else 0):
                    gradient[at + k] = narrow(block[k])
        return DONE

    return loop
