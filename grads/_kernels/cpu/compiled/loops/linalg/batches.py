"""Turns a batch of matrices into lanes, group by group, and the results back."""

from typing import Any

import numpy as np
from numba import types

from grads._kernels.cpu.compiled.linalg import MATRICES
from grads._kernels.cpu.compiled.loops.frame import (
    DONE,
    NO_MEMORY,
    PLAN,
    address_of_buffer,
    divide_up,
    plan_of,
    share,
)
from grads._kernels.cpu.compiled.loops.lanes import LANES
from grads._kernels.cpu.compiled.loops.linalg.views import matrix_at
from grads._kernels.cpu.compiled.loops.memory import I64, free, inlined, low_level, malloc, span_at
from grads._kernels.cpu.compiled.loops.vectors import (
    LINE_BYTES,
    load_lanes,
    store_lanes,
    transposed_tile,
)


def _tile_mover(is_inward: bool) -> Any:
    """A function that moves `count` words of each matrix. Spare lanes repeat the last matrix."""

    def emit(context: Any, builder: Any, *values: Any) -> None:
        room, to, batch, at, last, apart, count = values
        in_batch = [builder.add(at, builder.mul(I64(k), apart)) for k in range(LANES)]
        in_batch = [builder.select(builder.icmp_signed("<", x, last), x, last) for x in in_batch]
        outer = [(batch, x, count) for x in in_batch]
        inner = [(room, builder.add(to, I64(k * LANES)), I64(LANES)) for k in range(LANES)]
        sources, targets = (outer, inner) if is_inward else (inner, outer)
        rows = [load_lanes(context, builder, *source, LANES) for source in sources]
        for target, column in zip(targets, transposed_tile(builder, rows), strict=True):
            store_lanes(context, builder, *target, column)

    return low_level(lambda *kinds: (types.void, emit))


def _mover(move_tile: Any, dtype: str) -> Any:
    word, parts = np.finfo(dtype).dtype.type, 1 + (np.dtype(dtype).kind == "c")

    @inlined
    def move(frame: Any, plan: Any, room: Any, number: int, first: int) -> None:
        size, to = plan.words[number], plan.slots[number] * plan.slot_words
        batch = span_at(address_of_buffer(frame, number), plan.count * size, word)
        row = row_end = size if plan.row_words[number] % LANES else plan.row_words[number]
        for k in range(0, size, LANES):
            if k == row_end:  # skip the spare entry that `matrix_at` leaves
                to, row_end = to + parts * LANES, row_end + row
            at, last = first * size + k, batch.size - size + k
            move_tile(room, to + k * LANES, batch, at, last, size, min(size - k, LANES))

    return move


def slots_of(dtype: str) -> tuple[Any, Any]:
    """Functions that view a slot of the scratch as a matrix of this dtype, and as a real one."""

    def viewer(kind: Any) -> Any:
        return inlined(
            lambda plan, room, number, rows, columns: matrix_at(
                room, number * plan.slot_words, rows, columns, kind
            )
        )

    own, real = viewer(np.dtype(dtype).type), viewer(np.finfo(dtype).dtype.type)
    return own, real if np.dtype(dtype).kind == "c" else own


def over_groups(dtype: str, work: Any) -> Any:
    """A loop that calls `work(plan, room)` on each group, with the operands in their slots."""
    word, word_bytes, work = np.finfo(dtype).dtype.type, np.finfo(dtype).bits // 8, inlined(work)
    read, write = _mover(_tile_mover(True), dtype), _mover(_tile_mover(False), dtype)

    def loop(frame: Any, piece: int, pieces: int, threads: int) -> int:
        plan, operands = plan_of(frame, PLAN, MATRICES), frame.args.size
        size = plan.slot_count * plan.slot_words
        memory = malloc(size * word_bytes + LINE_BYTES)
        if memory == 0:
            return NO_MEMORY
        room = span_at(memory + -memory % LINE_BYTES, size, word)
        start, end = share(divide_up(plan.count, LANES), piece, pieces)
        for first in range(start * LANES, end * LANES, LANES):
            for number in range(operands):
                read(frame, plan, room, number, first)
            work(plan, room)
            for number in range(operands, operands + frame.rets.size):
                write(frame, plan, room, number, first)
        free(memory)
        return DONE

    return loop
