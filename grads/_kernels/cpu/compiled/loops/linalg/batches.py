"""Turns a batch of matrices into lanes, group by group, and the results back."""

from typing import Any

import numpy as np
from llvmlite import ir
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
from grads._kernels.cpu.compiled.loops.memory import (
    I64,
    clear,
    copy,
    element,
    free,
    inlined,
    low_level,
    malloc,
    span_at,
)
from grads._kernels.cpu.compiled.loops.vectors import LINE_BYTES, keep_rolled, transposed_tile

TILE = 8  # words of as many matrices are transposed at a time


@low_level
def _transpose_tile(*kinds: Any) -> Any:
    """Given a target and a source, each as a span, a start and the distance between its rows."""

    def emit(context: Any, builder: Any, *values: Any) -> None:
        def rows(span: Any, at: Any, apart: Any) -> list[Any]:
            starts = [builder.add(at, builder.mul(I64(k), apart)) for k in range(TILE)]
            words = [element(context, builder, span, start, I64(TILE)) for start in starts]
            kind = ir.VectorType(words[0].type.pointee, TILE).as_pointer()
            return [builder.bitcast(word, kind) for word in words]

        loaded = [builder.load(row, align=1) for row in rows(*values[3:])]
        for pair in zip(transposed_tile(builder, loaded), rows(*values[:3]), strict=True):
            builder.store(*pair, align=1)

    return types.void, emit


def _mover(is_inward: bool, dtype: str) -> Any:
    """A function that moves a group of one buffer's matrices into their slot, or out of it.

    Masked stores are slow without AVX-512, so a tile may run past its matrix. The next matrix is
    written later. A group that has no whole one after it goes through the last slot.
    """
    word, parts = np.finfo(dtype).dtype.type, 1 + (np.dtype(dtype).kind == "c")

    @inlined
    def move(frame: Any, plan: Any, room: Any, number: int, first: int, end: int) -> None:
        size, row = plan.words[number], plan.row_words[number]
        batch = span_at(address_of_buffer(frame, number), plan.count * size, word)
        slot, stage = plan.slots[number] * plan.slot_words, room.size - plan.slot_words
        is_staged, words = first + 2 * LANES > end, min(end - first, LANES) * size
        matrices, start = (room, stage) if is_staged else (batch, first * size)
        if is_inward and is_staged:
            copy(room, stage, batch, first * size, words)
            clear(room, stage + words, LANES * size + TILE - words)
        tiles = divide_up(size, TILE)
        for lane in range(0, LANES, TILE):
            keep_rolled()
            # A partial tile goes first. Rows of whole lanes end in a spare entry: see `matrix_at`.
            k, to, row_end = (tiles - 1) * TILE if size % TILE else 0, slot + lane, row
            for _ in range(tiles):
                keep_rolled()
                if k == row_end and row % LANES == 0:
                    to, row_end = to + parts * LANES, row_end + row
                at = start + lane * size + k
                if is_inward:
                    _transpose_tile(room, to + k * LANES, LANES, matrices, at, size)
                else:
                    _transpose_tile(matrices, at, size, room, to + k * LANES, LANES)
                k = k + TILE if k + TILE < size else 0
        if is_staged and not is_inward:
            copy(batch, first * size, room, stage, words)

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
    read, write = _mover(True, dtype), _mover(False, dtype)

    def loop(frame: Any, piece: int, pieces: int, threads: int) -> int:
        plan, operands = plan_of(frame, PLAN, MATRICES), frame.args.size
        size = plan.slot_count * plan.slot_words
        memory = malloc(size * word_bytes + LINE_BYTES)
        if memory == 0:
            return NO_MEMORY
        room = span_at(memory + -memory % LINE_BYTES, size, word)
        start, end = share(divide_up(plan.count, LANES), piece, pieces)
        end = min(end * LANES, plan.count)
        for first in range(start * LANES, end, LANES):
            for number in range(operands):
                read(frame, plan, room, number, first, end)
            work(plan, room)
            for number in range(operands, operands + frame.rets.size):
                write(frame, plan, room, number, first, end)
        free(memory)
        return DONE

    return loop
