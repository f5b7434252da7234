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
    copy,
    free,
    inlined,
    malloc,
    prefetch,
    span_at,
    stack_array,
)
from grads._kernels.cpu.compiled.loops.vectors import (
    BATCH,
    LINE_BYTES,
    WORD,
    batch_is_below,
    bits_within,
    first_bit,
    keep_rolled,
    last_bit,
    line_mover,
    load_batch,
)

REAL = ("float32", "float64")
QUEUE = 256  # picks that are sorted out before any is moved
AHEAD = 8  # picks by which prefetching leads
_queue = stack_array(2 * (QUEUE + WORD))


def build(action: str, dtype: str, index_dtype: str) -> Any:
    """`action` is "gather", a reduction, or "extract", which gathers and leaves zeros behind.

    The buffers are the index, the operands and the results: (x; picks) for "gather", (x; x, picks)
    for "extract" and ([x,] updates; x) for a reduction.
    """
    stored, working, widen, narrow = Format.of(dtype)
    index_type, unsigned = np.dtype(index_dtype).type, np.dtype(f"u{index_dtype}").type
    itemsize = np.dtype(working).itemsize
    gathers, extracts, is_half = action == "gather", action == "extract", stored != working
    fills_picks, combine = gathers or extracts, COMBINERS.get(action, COMBINERS["assign"])
    moves = fills_picks or action == "assign"
    line, adds_floats = LINE_BYTES // np.dtype(stored).itemsize, action == "add" and dtype in REAL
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
            places, sources = load_batch(queue, k), load_batch(queue, QUEUE + WORD + k)
            for turn in range(BATCH):
                visit(table, places[turn], picks, sources[turn])
        for k in range(batched, queued):
            keep_rolled()
            if k + AHEAD < queued:
                for w in range(0, min(width, 4 * line), line):
                    keep_rolled()
                    prefetch(table, queue[k + AHEAD] + w)
                    prefetch(picks, queue[QUEUE + WORD + k + AHEAD] + w)
            visit_row(table, queue[k], picks, queue[QUEUE + WORD + k], width)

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
                row = (
                    o if has_own_index else 0 if index_rows == 1 else o // index_repeat % index_rows
                )
                status |= visit_all(
                    index, row * count + turns[0], table, origin + o * slab, 1, 0,
                    picks, o * count + turns[0], turns[1] - turns[0], length, wrap,
                )  # fmt: skip
            return status
        # A stretch of the index that lies in one piece is a row of lanes, or else all the turns.
        step = int(all_lanes > 1)
        stretches, stretch = (
            (turns[1] - turns[0], lanes[1] - lanes[0]) if step else (1, turns[1] - turns[0])
        )
        queue, queued = span_at(_queue(), 2 * (QUEUE + WORD), np.int64), 0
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
                        queue[queued], queue[QUEUE + WORD + queued] = at, (writes + k) * width
                        mine, queued = mine ^ 1 << bit if extracts else mine & mine - 1, queued + 1
                    if owned[0] == 0:  # the first share answers for what nobody owns
                        inside = bits_within(index, reads + first, size, wrap, 0, length)
                        stray = ~inside << WORD - size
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
        packs = is_half or plan.packs != 0
        # Shares of one tile repeat its scan or its packing, unless they divide a plain gather.
        wanted = pieces if gathers and not packs else threads
        shares = max(plan.least_shares, divide_up(wanted, groups * strips))
        shares = (
            1
            if plan.group > 1 or shares < plan.fewest_worthwhile
            else min(shares, plan.count if gathers else length)
        )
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
