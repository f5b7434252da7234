"""Maxima, minima and long sums of rows, a cache line of updates at a time."""

from typing import Any

import numpy as np
from numba import types

from grads._kernels.cpu.compiled.loops.arithmetic import Format
from grads._kernels.cpu.compiled.loops.memory import inlined, low_level, prefetch
from grads._kernels.cpu.compiled.loops.vectors import LINE_BYTES, _load, _store, keep_rolled
from grads._kernels.cpu.compiled.loops.visits import AHEAD, SOURCES


def line_combiner(action: str, lanes: int) -> Any:
    """A function that does what `COMBINERS[action]` does, to as many as `lanes` real floats."""

    def emit(context: Any, builder: Any, *words: Any) -> None:
        table, at, updates, start, count = words
        old = _load(context, builder, table, at, count, lanes)
        new = _load(context, builder, updates, start, count, lanes)
        if action == "add":
            new = builder.fadd(old, builder.fpext(new, old.type))
        else:
            beats = builder.fcmp_ordered(">" if action == "max" else "<", new, old)
            wins = builder.or_(beats, builder.fcmp_unordered("uno", new, new))
            new = builder.select(wins, new, old)
        _store(context, builder, table, at, count, new)

    return low_level(lambda *kinds: (types.void, emit))


def by_lines(action: str, dtype: str, drain: Any) -> Any:
    """`drain`, with explicit vectors for the rows that LLVM would take an element at a time."""
    is_extreme = action in ("max", "min") and dtype in ("float32", "float64")
    if not is_extreme and dtype != "long_float32":
        return drain
    stored, working, *_ = Format.of(dtype)
    lanes, line = (LINE_BYTES // np.dtype(kind).itemsize for kind in (working, stored))
    combine = line_combiner(action, lanes)

    @inlined
    def drain_rows(queue: Any, queued: int, table: Any, picks: Any, width: int) -> None:
        if width == 1:
            drain(queue, queued, table, picks, 1)
            return
        for k in range(queued):
            keep_rolled()
            if k + AHEAD < queued:
                for w in range(0, min(width, 4 * line), line):
                    keep_rolled()
                    prefetch(picks, queue[SOURCES + k + AHEAD] + w)
            at, pick, w = queue[k], queue[SOURCES + k], 0
            while w + lanes <= width:
                keep_rolled()
                combine(table, at + w, picks, pick + w, lanes)
                w += lanes
            if w < width:
                combine(table, at + w, picks, pick + w, width - w)

    return drain_rows
