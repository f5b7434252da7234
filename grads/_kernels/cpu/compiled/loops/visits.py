"""The innermost loops of gather and scatter: a visit joins a pick to its place in the table."""

from typing import Any, NamedTuple

import numpy as np

from grads._kernels.cpu.compiled.loops.arithmetic import COMBINERS, Format
from grads._kernels.cpu.compiled.loops.frame import (
    BAD_INDEX,
    DONE,
)
from grads._kernels.cpu.compiled.loops.memory import (
    clear,
    inlined,
    prefetch,
)
from grads._kernels.cpu.compiled.loops.vectors import (
    BATCH,
    LINE_BYTES,
    WORD,
    batch_is_below,
    keep_rolled,
    line_mover,
    load_batch,
)

QUEUE = 256  # picks that are sorted out before any is moved
SOURCES = QUEUE + WORD  # where the second half of a queue starts; a scan may overfill the first
AHEAD = 24  # picks by which prefetching leads


class Visits(NamedTuple):
    in_order: Any
    position: Any
    visit_all: Any
    drain: Any


def visits_of(action: str, dtype: str, index_dtype: str) -> Visits:
    stored, working, widen, narrow = Format.of(dtype)
    index_type, unsigned = np.dtype(index_dtype).type, np.dtype(f"u{index_dtype}").type
    itemsize = np.dtype(working).itemsize
    extracts, fills_picks = action == "extract", action in ("gather", "extract")
    combine = COMBINERS.get(action, COMBINERS["assign"])
    moves = fills_picks or action == "assign"
    line = LINE_BYTES // np.dtype(stored).itemsize
    adds_floats = action == "add" and dtype in ("float32", "float64")
    # A plain loop would test each row for overlap, which costs as much as a short row.
    has_lines, move_line = adds_floats or (moves and itemsize < 16), line_mover(adds_floats)

    @inlined
    def visit(table: Any, at: int, picks: Any, pick: int) -> None:
        if fills_picks:
            picks[pick] = narrow(table[at])
            if extracts:
                table[at] = 0
        else:
            table[at] = combine(table[at], widen(picks[pick]))

    @inlined
    def visit_line(table: Any, at: int, picks: Any, pick: int, count: int) -> None:
        if fills_picks:
            move_line(picks, pick, table, at, count)
        else:
            move_line(table, at, picks, pick, count)

    @inlined
    def visit_row(table: Any, at: int, picks: Any, pick: int, width: int) -> None:
        if has_lines:
            w = 0
            while w + line <= width:
                keep_rolled()
                visit_line(table, at + w, picks, pick + w, line)
                w += line
            if w < width:
                visit_line(table, at + w, picks, pick + w, width - w)
            if extracts:
                clear(table, at, width)
        else:
            for w in range(width):
                visit(table, at + w, picks, pick + w)

    @inlined
    def in_order(turn: int, count: int) -> int:
        return count - 1 - turn if extracts else turn  # backward, so that the last write takes all

    @inlined
    def position(index: Any, at: int, wrap: int) -> Any:
        """Counted from the front, and unsigned, so that one comparison tests its range."""
        given = index[at]
        return unsigned(given + index_type(wrap if given < 0 else 0))

    @inlined
    def visit_all(
        index: Any, reads: int, table: Any, base: int, pitch: int, step: int,
        picks: Any, writes: int, count: int, length: int, wrap: int,
    ) -> int:  # fmt: skip
        """Visit `base + position * pitch + k * step` for the `count` indices from `reads` on."""
        status, done = DONE, 0
        while done < count:
            while done + BATCH <= count:
                keep_rolled()
                first = count - BATCH - done if extracts else done
                if not batch_is_below(index, reads + first, length):
                    break
                batch = load_batch(index, reads + first)
                for turn in range(BATCH):
                    k = in_order(turn, BATCH)
                    at = base + batch[k] * pitch + (first + k) * step
                    visit(table, at, picks, writes + first + k)
                done += BATCH
            for turn in range(done, min(done + BATCH, count)):
                keep_rolled()
                k = in_order(turn, count)
                p = position(index, reads + k, wrap)
                if p < unsigned(length):
                    visit(table, base + np.int64(p) * pitch + k * step, picks, writes + k)
                else:
                    status = BAD_INDEX
                    if fills_picks:
                        picks[writes + k] = 0
            done += BATCH
        return status

    @inlined
    def drain(queue: Any, queued: int, table: Any, picks: Any, width: int) -> None:
        """Visit the queue's rows. It holds their places in the table, then among the picks."""
        batched = queued - queued % BATCH if width == 1 else 0
        for k in range(0, batched, BATCH):
            keep_rolled()
            places, sources = load_batch(queue, k), load_batch(queue, SOURCES + k)
            for turn in range(BATCH):
                visit(table, places[turn], picks, sources[turn])
        for k in range(batched, queued):
            keep_rolled()
            if k + AHEAD < queued:
                for w in range(0, min(width, 4 * line), line):
                    keep_rolled()
                    prefetch(table, queue[k + AHEAD] + w)
                    prefetch(picks, queue[SOURCES + k + AHEAD] + w)
            visit_row(table, queue[k], picks, queue[SOURCES + k], width)

    return Visits(in_order, position, visit_all, drain)
