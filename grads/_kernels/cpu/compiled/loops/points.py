"""One walk over an index that serves gather, every scatter, and the adjoint of assignment.

The work is cut into tiles. A tile that writes to the table owns its part of it, and meets its
updates in their order, so there are no atomics and the result does not depend on the threads.
A tile is a group of rows, a strip of lanes, and a share: of the picks (`turns`) in a gather, and
otherwise of the positions in the table (`owned`).
"""

from typing import Any

import numpy as np

from grads._kernels.cpu.compiled import plans
from grads._kernels.cpu.compiled.loops.arithmetic import Format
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
    copy,
    free,
    inlined,
    malloc,
    prefetch,
    span_at,
    stack_array,
)
from grads._kernels.cpu.compiled.loops.vectors import (
    LINE_BYTES,
    WORD,
    bits_within,
    first_bit,
    keep_rolled,
    last_bit,
)
from grads._kernels.cpu.compiled.loops.visits import AHEAD, QUEUE, SOURCES, visits_of

_queue = stack_array(2 * SOURCES)


def build(action: str, dtype: str, index_dtype: str) -> Any:
    """`action` is "gather", a reduction, or "extract", which gathers and leaves zeros behind.

    The buffers are the index, the operands and the results: (x; picks) for "gather", (x; x, picks)
    for "extract" and ([x,] updates; x) for a reduction.
    """
    stored, working, widen, narrow = Format.of(dtype)
    index_type, itemsize = np.dtype(index_dtype).type, np.dtype(working).itemsize
    gathers, extracts, widens = action == "gather", action == "extract", stored != working
    fills_picks, line = gathers or extracts, LINE_BYTES // np.dtype(stored).itemsize
    in_order, position, visit_all, drain = visits_of(action, dtype, index_dtype)

    @inlined
    def walk(
        plan: Any, index: Any, table: Any, picks: Any, rows: Any, turns: Any, owned: Any,
        lanes: Any, origin: int, slab: int, pitch: int,
    ) -> int:  # fmt: skip
        """Row `o`, position `p`, lane `l` lies at `origin + o * slab + p * pitch + l`."""
        length, count, width, wrap = plan.length, plan.count, plan.width, plan.wrap
        all_lanes, index_rows, index_repeat = plan.lanes, plan.index_rows, plan.index_repeat
        has_own_index, status = index_rows == plan.outer, DONE
        is_direct = width == 1 and owned[1] - owned[0] == length
        if is_direct and all_lanes == 1:
            for o in range(rows[0], rows[1]):
                row = o
                if not has_own_index:  # a division costs as much as a short row
                    row = 0 if index_rows == 1 else o // index_repeat % index_rows
                end = min(turns[1], picks.size - o * count)  # the last row may be short
                status |= visit_all(
                    index, row * count + turns[0], table, origin + o * slab, 1, 0,
                    picks, o * count + turns[0], end - turns[0], length, wrap,
                )  # fmt: skip
            return status
        # A stretch of the index that lies in one piece is a row of lanes, or else all the turns.
        step = int(all_lanes > 1)
        stretches, stretch = turns[1] - turns[0], lanes[1] - lanes[0]
        if not step:
            stretches, stretch = 1, stretches
        queue, queued = span_at(_queue(), 2 * SOURCES, np.int64), 0
        for o in range(rows[0], rows[1]):
            row, base = o // index_repeat % index_rows, origin + o * slab + lanes[0]
            for turn in range(stretches):
                j = turns[0] + in_order(turn, stretches)
                reads = (row * count + j) * all_lanes + lanes[0]
                writes = (o * count + j) * all_lanes + lanes[0]
                if step and stretch < all_lanes:  # the processor does not foresee so long a stride
                    leap = -AHEAD * all_lanes if extracts else AHEAD * all_lanes
                    for lane in range(leap, leap + stretch, min(line, 16)):
                        keep_rolled()
                        prefetch(index, reads + lane)
                        prefetch(picks, writes + lane)
                if is_direct:
                    status |= visit_all(
                        index, reads, table, base, pitch, 1, picks, writes, stretch, length, wrap
                    )
                    continue
                for done in range(0, stretch, WORD):
                    # A branch on each index's owner would be mispredicted half the time.
                    size = min(WORD, stretch - done)
                    first = stretch - size - done if extracts else done
                    mine = bits_within(index, reads + first, size, wrap, owned[0], owned[1])
                    while mine:
                        keep_rolled()
                        bit = last_bit(mine) if extracts else first_bit(mine)
                        k = first + bit
                        at = base + np.int64(position(index, reads + k, wrap)) * pitch + k * step
                        prefetch(table, at)
                        queue[queued], queue[SOURCES + queued] = at, (writes + k) * width
                        mine = mine ^ (1 << bit) if extracts else mine & (mine - 1)
                        queued += 1
                    if owned[0] == 0:  # the first share answers for what nobody owns
                        inside = bits_within(index, reads + first, size, wrap, 0, length)
                        stray = ~inside << (WORD - size)
                        status |= BAD_INDEX if stray else DONE
                        for k in range(size if stray and fills_picks else 0):
                            keep_rolled()
                            if not inside >> k & 1:
                                clear(picks, (writes + first + k) * width, width)
                    if queued >= QUEUE:
                        drain(queue, queued, table, picks, width)
                        queued = 0
        drain(queue, queued, table, picks, width)
        return status

    def loop(frame: Any, piece: int, pieces: int, threads: int) -> int:
        plan, operands = plan_of(frame, PLAN, plans.POINTS), frame.args.size
        index = buffer(frame, 0, index_type)
        at_table = 1 if gathers else operands
        table, given = buffer(frame, at_table, stored), buffer(frame, 1, stored)
        picks = buffer(frame, at_table + 1 if fills_picks else operands - 1, stored)
        length, inner = plan.length, plan.lanes * plan.width
        groups, strips = divide_up(plan.outer, plan.group), divide_up(plan.lanes, plan.strip)
        packs = widens or plan.packs != 0
        # Shares of one tile repeat its scan or its packing, unless they divide a plain gather.
        wanted = pieces if gathers and not packs else threads
        shares = max(plan.least_shares, divide_up(wanted, groups * strips))
        if plan.group > 1 or plan.is_split or shares < plan.fewest_worthwhile:
            shares = 1
        shares = min(shares, plan.count if gathers else length)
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
                            packed[r * run + e] = widen(given[start + r * inner + e])
            else:
                origin, slab, pitch = 0, length * inner, inner
                for r in range(runs if plan.zeroes else 0):
                    keep_rolled()
                    clear(table, start + r * inner, run)
                for r in range(runs if plan.copies else 0):
                    keep_rolled()
                    copy(table, start + r * inner, given, start + r * inner, run)
            status |= walk(
                plan, index, worked_on, picks, rows, turns, owned, lanes, origin, slab, pitch
            )
            for r in range(runs if packs and not gathers else 0):
                for e in range(run):
                    table[start + r * inner + e] = narrow(packed[r * run + e])
        free(memory)
        return status

    return loop
