"""A formula of rows of float32 and of tables at their ids: written out, or reduced by id.

As in `points`, a tile that reduces owns a share of the segments and meets their rows in order.
"""

from typing import Any

import numpy as np

from grads._core import formulas
from grads._kernels.cpu.compiled import plans
from grads._kernels.cpu.compiled.loops.frame import (
    BAD_INDEX,
    DONE,
    NO_MEMORY,
    PLAN,
    buffer,
    divide_up,
    plan_of,
    share,
)
from grads._kernels.cpu.compiled.loops.memory import (
    clear,
    free,
    inlined,
    malloc,
    prefetch,
    span_at,
    stack_array,
)
from grads._kernels.cpu.compiled.loops.segment_steps import steps_of
from grads._kernels.cpu.compiled.loops.vectors import (
    BATCH,
    LINE_BYTES,
    WORD,
    batch_is_below,
    bits_within,
    first_bit,
    keep_rolled,
    load_batch,
)
from grads._kernels.cpu.compiled.loops.visits import AHEAD, QUEUE, SOURCES, visits_of

_queue = stack_array(2 * SOURCES)
LINE, IN_TURN = LINE_BYTES // 4, tuple(range(BATCH))


def build(action: str, name: str, row_operands: str, size: str, index_dtype: str, _: str) -> Any:
    """`action` is "map", "sum", "bound", "max" or "min". `name` is that of a formula.

    `size` is the lanes that hold a row, or "many". The buffers are the ids, the formula's rows and
    tables, and the results.
    """
    is_wide, index_type = size == "many", np.dtype(index_dtype).type
    lanes, has_two = LINE if is_wide else int(size), row_operands == "2"
    start, update, finish, write = steps_of(
        action, getattr(formulas, name), int(row_operands), lanes
    )
    position = visits_of("gather", "uint32", index_dtype).position

    @inlined
    def arrays_of(frame: Any) -> Any:
        """Three operands, of which the last repeats if there are fewer, and two results."""
        last, kind = frame.args.size - 1, np.float32
        x, y = buffer(frame, 1, kind), buffer(frame, min(2, last), kind)
        results = buffer(frame, last + 1, kind), buffer(frame, last + frame.rets.size, kind)
        return x, y, buffer(frame, last, kind), results[0], results[1]

    def write_rows(frame: Any, piece: int, pieces: int, threads: int) -> int:
        plan, arrays = plan_of(frame, PLAN, plans.POINTS), arrays_of(frame)
        index, status = buffer(frame, 0, index_type), DONE
        length, count, width, wrap = plan.length, plan.count, plan.width, plan.wrap
        first, end = share(plan.outer * count, piece, pieces)
        for o in range(first // count, divide_up(end, count)):
            reads = o // plan.index_repeat % plan.index_rows * count
            k, stop = max(first - o * count, 0), min(end - o * count, count)
            while k < stop:
                keep_rolled()
                row, table, w = (o * count + k) * width, o * length * width, 0
                if not is_wide and k + BATCH <= stop and batch_is_below(index, reads + k, length):
                    segments = load_batch(index, reads + k)
                    write(arrays, IN_TURN, (row, width), segments, (table, width), width)
                    k += BATCH
                    continue
                p, k = np.int64(position(index, reads + k, wrap)), k + 1
                if not 0 <= p < length:
                    clear(arrays[-1], row, width)
                    status = BAD_INDEX
                    continue
                while is_wide and w + lanes < width:
                    keep_rolled()
                    write(arrays, (0,), (row + w, width), (p,), (table + w, width), lanes)
                    w += lanes
                write(arrays, (0,), (row + w, width), (p,), (table + w, width), width - w)
        return status

    @inlined
    def drain(queue: Any, queued: int, state: Any, arrays: Any, table: int, width: int) -> None:
        """The queue holds segments, counted from the one at `table`, then places in the rows."""
        batched = 0 if is_wide else queued - queued % BATCH
        for k in range(0, batched, BATCH):
            keep_rolled()
            segments, rows = load_batch(queue, k), load_batch(queue, SOURCES + k)
            update(state, (0, lanes), arrays, rows, (0, 1), segments, (table, width), width)
        pitch = divide_up(width, lanes) * lanes
        for k in range(batched, queued):
            keep_rolled()
            p, row, w = (queue[k],), (queue[SOURCES + k],), 0
            ahead = queue[SOURCES + min(k + AHEAD, queued - 1)]
            while is_wide and w + lanes < width:
                keep_rolled()
                prefetch(arrays[0], ahead + w)
                if has_two:
                    prefetch(arrays[1], ahead + w)
                update(state, (w, pitch), arrays, row, (w, 1), p, (table + w, width), lanes)
                w += lanes
            prefetch(arrays[0], ahead + w)
            update(state, (w, pitch), arrays, row, (w, 1), p, (table + w, width), width - w)

    def reduce_rows(frame: Any, piece: int, pieces: int, threads: int) -> int:
        plan, arrays = plan_of(frame, PLAN, plans.POINTS), arrays_of(frame)
        index, status = buffer(frame, 0, index_type), DONE
        length, count, width, wrap = plan.length, plan.count, plan.width, plan.wrap
        # Each thread gets as many tiles as any other.
        shares = divide_up(divide_up(plan.outer * plan.least_shares, threads) * threads, plan.outer)
        shares = min(plan.least_shares if plan.outer >= threads else shares, length)
        first, end = share(plan.outer * shares, piece, pieces)
        if first == end:
            return DONE
        pitch = divide_up(width, lanes) * lanes
        room = divide_up(length, shares) * pitch
        memory = malloc(8 * room + LINE_BYTES)
        if memory == 0:
            return NO_MEMORY
        state = span_at(memory + -memory % LINE_BYTES, room, np.float64)
        queue = span_at(_queue(), 2 * SOURCES, np.int64)
        for tile in range(first, end):
            o, queued = tile // shares, 0
            low, high = share(length, tile % shares, shares)
            reads, table = o // plan.index_repeat % plan.index_rows * count, o * length + low
            for slot in range(0, (high - low) * pitch, lanes):
                keep_rolled()
                start(state, slot)
            for done in range(0, count, WORD):
                turns = min(WORD, count - done)
                mine = bits_within(index, reads + done, turns, wrap, low, high)
                if mine == -1:  # as with sorted ids; this loop takes vectors
                    for k in range(WORD):
                        queue[queued + k] = np.int64(position(index, reads + done + k, wrap)) - low
                        queue[SOURCES + queued + k] = (o * count + done + k) * width
                    mine, queued = 0, queued + WORD
                while mine:
                    keep_rolled()
                    k = done + first_bit(mine)
                    queue[queued] = np.int64(position(index, reads + k, wrap)) - low
                    queue[SOURCES + queued] = (o * count + k) * width
                    mine, queued = mine & (mine - 1), queued + 1
                if low == 0:  # the first share answers for what nobody owns
                    inside = bits_within(index, reads + done, turns, wrap, 0, length)
                    status |= BAD_INDEX if ~inside << (WORD - turns) else DONE
                if queued >= QUEUE or done + WORD >= count:
                    drain(queue, queued, state, arrays, table * width, width)
                    queued = 0
            for p in range(high - low):
                for w in range(0, width, lanes):
                    keep_rolled()
                    at = (table + p) * width + w
                    finish(state, p * pitch + w, arrays, at, min(lanes, width - w))
        free(memory)
        return status

    return write_rows if action == "map" else reduce_rows
