"""One walk over an index that serves gather, every scatter, and the adjoint of assignment.

The work is cut into tiles. A tile that writes to the table owns its part of it, and meets its
updates in their order, so there are no atomics and the result does not depend on the threads.
"""

from typing import Any

import numpy as np

from grads._kernels.cpu.compiled import plans
from grads._kernels.cpu.compiled.loops.arithmetic import COMBINERS, Format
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

QUEUE = 256  # picks that are sorted out before any is moved
AHEAD = 8  # picks by which prefetching leads
_queue = stack_array(2 * QUEUE)


def build(action: str, dtype: str, index_dtype: str) -> Any:
    """`action` is "gather", a reduction, or "extract", which gathers and leaves zeros behind.

    The buffers are the index, the operands and the results: (x; picks) for "gather", (x; x, picks)
    for "extract" and ([x,] updates; x) for a reduction.
    """
    stored, working, widen, narrow = Format.of(dtype)
    index_type, itemsize = np.dtype(index_dtype).type, np.dtype(working).itemsize
    gathers, extracts, is_half = action == "gather", action == "extract", stored != working
    fills_picks, combine = gathers or extracts, COMBINERS.get(action, COMBINERS["assign"])
    line = max(64 // np.dtype(stored).itemsize, 1)

    @inlined
    def visit(table: Any, at: int, picks: Any, pick: int) -> None:
        if fills_picks:
            picks[pick] = narrow(table[at])
            if extracts:
                table[at] = 0
        else:
            table[at] = combine(table[at], widen(picks[pick]))

    @inlined
    def walk(
        plan: Any, index: Any, table: Any, picks: Any, rows: Any, turns: Any, owned: Any,
        lanes: Any, origin: int, slab: int, pitch: int,
    ) -> int:  # fmt: skip
        """Row `o`, position `p`, lane `l` lies at `origin + o * slab + p * pitch + l`."""
        length, count, width, wrap = plan.length, plan.count, plan.width, plan.wrap
        all_lanes, index_rows, index_repeat = plan.lanes, plan.index_rows, plan.index_repeat
        has_own_index, status = index_rows == plan.outer, DONE
        queue, queued = span_at(_queue(), 2 * QUEUE, np.int64), 0
        is_direct = width == 1 and owned[1] - owned[0] == length
        for o in range(rows[0], rows[1]):
            index_row = (
                o if has_own_index else 0 if index_rows == 1 else o // index_repeat % index_rows
            )
            source, base, first = index_row * count, origin + o * slab, o * count
            if is_direct and all_lanes == 1:
                for turn in range(turns[0], turns[1]):
                    j = count - 1 - turn if extracts else turn  # the last write takes all
                    p = np.int64(index[source + j])
                    if np.uint64(p) >= np.uint64(length):
                        p += wrap & p >> 63
                    if np.uint64(p) < np.uint64(length):
                        visit(table, base + p, picks, first + j)
                    else:
                        status = BAD_INDEX
                        if fills_picks:
                            picks[first + j] = 0
                continue
            for turn in range(turns[0], turns[1]):
                j = count - 1 - turn if extracts else turn
                reads, writes = (source + j) * all_lanes, (first + j) * all_lanes
                if all_lanes > lanes[1] - lanes[0]:  # the processor does not foresee this stride
                    leap = -AHEAD * all_lanes if extracts else AHEAD * all_lanes
                    for lane in range(lanes[0] + leap, lanes[1] + leap, min(line, 16)):
                        prefetch(index, reads + lane)
                        prefetch(picks, writes + lane)
                for lane in range(lanes[0], lanes[1]):
                    p = np.int64(index[reads + lane])
                    p += wrap & p >> 63
                    if np.uint64(p) >= np.uint64(length):
                        status = BAD_INDEX
                        if fills_picks and owned[0] == 0:
                            clear(picks, (writes + lane) * width, width)
                    elif is_direct:
                        visit(table, base + p * pitch + lane, picks, writes + lane)
                    else:  # a branch on ownership would be mispredicted half the time
                        queue[queued] = base + p * pitch + lane
                        queue[QUEUE + queued] = (writes + lane) * width
                        queued += np.uint64(p - owned[0]) < np.uint64(owned[1] - owned[0])
                        if queued == QUEUE:
                            drain(queue, queued, table, picks, width)
                            queued = 0
        drain(queue, queued, table, picks, width)
        return status

    @inlined
    def drain(queue: Any, queued: int, table: Any, picks: Any, width: int) -> None:
        if width == 1:
            for k in range(queued):
                visit(table, queue[k], picks, queue[QUEUE + k])
            return
        for k in range(queued):
            if k + AHEAD < queued:
                for w in range(0, min(width, 4 * line), line):
                    prefetch(table, queue[k + AHEAD] + w)
                    prefetch(picks, queue[QUEUE + k + AHEAD] + w)
            at, pick = queue[k], queue[QUEUE + k]
            for w in range(width):
                visit(table, at + w, picks, pick + w)

    def loop(frame: Any, piece: int, pieces: int) -> int:
        plan, operands = plan_of(frame, PLAN, plans.POINTS), frame.args.size
        index = buffer(frame, 0, index_type)
        at_table = 1 if gathers else operands
        table = buffer(frame, at_table, stored)
        picks = buffer(frame, at_table + 1 if fills_picks else operands - 1, stored)
        length, inner = plan.length, plan.lanes * plan.width
        groups, strips = divide_up(plan.outer, plan.group), divide_up(plan.lanes, plan.strip)
        shares = max(plan.least_shares, divide_up(pieces, groups * strips))
        shares = 1 if plan.group > 1 else min(shares, plan.count if gathers else length)
        packs = is_half or plan.packs != 0
        room = plan.group * (length if gathers else divide_up(length, shares))
        room *= plan.strip * plan.width
        memory = malloc(room * itemsize) if packs else 0
        if packs and memory == 0:
            return NO_MEMORY
        packed = span_at(memory, room, working)
        worked_on = packed if packs else buffer(frame, at_table, working)
        status = DONE
        for tile in range(*share(groups * strips * shares, piece, pieces)):
            group, strip, part = tile // (strips * shares), tile // shares % strips, tile % shares
            rows = group * plan.group, min((group + 1) * plan.group, plan.outer)
            lanes = strip * plan.strip, min((strip + 1) * plan.strip, plan.lanes)
            turns = share(plan.count, part, shares) if gathers else (0, plan.count)
            owned = (0, length) if gathers else share(length, part, shares)
            # The tile is `runs` stretches of `run` elements, each `inner` after the one before.
            pitch, positions = (lanes[1] - lanes[0]) * plan.width, owned[1] - owned[0]
            start = (rows[0] * length + owned[0]) * inner + lanes[0]
            runs, run = (rows[1] - rows[0]) * positions, pitch
            if strips == 1:
                runs, run = 1, runs * run
            if packs:
                slab = positions * pitch
                origin = -(rows[0] * slab + owned[0] * pitch + lanes[0])
                if plan.zeroes:
                    clear(packed, 0, runs * run)
                else:
                    for r in range(runs):
                        for e in range(run):
                            packed[r * run + e] = widen(table[start + r * inner + e])
            else:
                origin, slab, pitch = 0, length * inner, inner
                for r in range(runs if plan.zeroes else 0):
                    clear(table, start + r * inner, run)
            status |= walk(
                plan, index, worked_on, picks, rows, turns, owned, lanes, origin, slab, pitch
            )
            for r in range(runs if packs and not gathers else 0):
                for e in range(run):
                    table[start + r * inner + e] = narrow(packed[r * run + e])
        free(memory)
        return status

    return loop
