"""The one loop of all scans. Each lane follows a sequence, or a chunk of one, in order.

Operands pass through square tiles with a step in each row. If the sequences lie along the last
axis, the tiles are transposed on the way in and out.
"""

from typing import Any

import numpy as np

from grads._core.scan_steps import STEPS
from grads._kernels.cpu.compiled.loops.frame import DONE, PLAN, buffer, divide_up, plan_of, share
from grads._kernels.cpu.compiled.loops.lanes import LANES, lane_numbers, load, store
from grads._kernels.cpu.compiled.loops.memory import inlined, prefetch, span_at, stack_array
from grads._kernels.cpu.compiled.loops.scan_lanes import TILE_WORDS, StepInLanes, transpose
from grads._kernels.cpu.compiled.loops.vectors import LINE_BYTES, keep_rolled
from grads._kernels.cpu.compiled.scans import MAX_FIELDS, RESULTS, STATES, VIEW

MAX_STRIPS = 64  # of lanes that advance together across rows, so that memory is read in long runs
AHEAD = 4 * LANES
_MAX_TILES = 5
_STATE_WORDS = MAX_STRIPS * MAX_FIELDS * LANES
_for_tiles = stack_array(_MAX_TILES * TILE_WORDS + LINE_BYTES)
_for_states = stack_array(_STATE_WORDS + LINE_BYTES)


@inlined
def _read(source: Any, tiles: Any, to: int, place: Any, padding: int) -> None:
    at, apart, rows, count, shrink, ahead = place
    if count - (rows - 1) * shrink >= LANES:
        for row in range(rows):
            keep_rolled()
            prefetch(source, at + row * apart + ahead)
            store(tiles, to + row * LANES, LANES, load(source, at + row * apart, LANES, 0))
        return
    for row in range(rows):
        keep_rolled()
        prefetch(source, at + row * apart + ahead)
        values = load(source, at + row * apart, min(count - row * shrink, LANES), padding)
        store(tiles, to + row * LANES, LANES, values)


@inlined
def _write(target: Any, tiles: Any, start: int, place: Any) -> None:
    at, apart, rows, count, shrink, ahead = place
    if count - (rows - 1) * shrink >= LANES:
        for row in range(rows):
            keep_rolled()
            prefetch(target, at + row * apart + ahead)
            store(target, at + row * apart, LANES, load(tiles, start + row * LANES, LANES, 0))
        return
    for row in range(rows):
        keep_rolled()
        values = load(tiles, start + row * LANES, LANES, 0)
        store(target, at + row * apart, min(count - row * shrink, LANES), values)


def build(name: str, dtype: str) -> Any:
    """The buffers are (operands, the chunks' states; results, states or totals)."""
    step = StepInLanes(STEPS[name], np.dtype(dtype))
    word, state_word, fields, padding = step.word, step.state_word, step.fields, step.padding
    start, restore, absorb, narrow = step.start(), step.restore(), step.absorb(), step.narrow()
    advance, advance_quietly = step.advance(emits=True), step.advance(emits=False)
    operands, results = len(padding), len(STEPS[name].results)

    def loop(frame: Any, piece: int, pieces: int, threads: int) -> int:
        plan = plan_of(frame, PLAN, VIEW)
        length, inner, chunk, chunks = plan.length, plan.inner, plan.chunk, plan.chunks
        is_along, reverse, task = inner == 1, plan.reverse, plan.task
        tiles = span_at((_for_tiles() + LINE_BYTES) & -LINE_BYTES, _MAX_TILES * TILE_WORDS, word)
        states = span_at((_for_states() + LINE_BYTES) & -LINE_BYTES, _STATE_WORDS, state_word)
        runs, strips = plan.outer * chunks, divide_up(inner, LANES)
        panels = max(divide_up(strips, MAX_STRIPS), min(divide_up(threads, runs), strips))
        # Along the last axis the lanes are successive chunks, or whole sequences.
        units = divide_up(runs, LANES) if is_along else runs * panels
        apart, shrink = (chunk, chunk * (chunks > 1)) if is_along else (inner, 0)
        for unit in range(*share(units, piece, pieces)):
            run = unit * LANES if is_along else unit // panels
            low, high = share(strips, unit % panels, panels)
            outer, own = run // chunks, run % chunks
            first = own * chunk
            extent, width = min(chunk, length - first), runs - run if is_along else inner

            for strip in range(low, high):
                state, lanes = start(0), 1 if is_along else min(width - strip * LANES, LANES)
                owners = lane_numbers() * (1 if is_along else 0) + own
                for k in range(chunks if task == RESULTS and chunks > 1 else 0):
                    keep_rolled()
                    other = chunks - 1 - k if reverse else k
                    at = (outer * chunks + other) * inner + strip * LANES
                    total = restore(buffer(frame, operands, state_word), at, runs * inner, lanes)
                    mask = (owners - other) * (-1 if reverse else 1) > 0
                    state = absorb(state, total, mask, 1 if is_along else 0)
                for k in range(fields):
                    store(states, ((strip - low) * fields + k) * LANES, LANES, state[k])

            blocks = divide_up(extent, LANES)
            for block in range(blocks):
                done = (blocks - 1 - block if reverse else block) * LANES
                steps = min(extent - done, LANES)
                positions = lane_numbers() * shrink + (first + done)
                for strip in range(low, high):
                    at = (outer * length + first + done) * inner + strip * LANES
                    if is_along:
                        rows, count = min(width, LANES), length - first - done
                        ahead = -AHEAD if reverse else AHEAD
                        if (blocks - block) * LANES <= AHEAD:
                            ahead += LANES * apart + (blocks if reverse else -blocks) * LANES
                    else:
                        rows, count, ahead = steps, width - strip * LANES, AHEAD
                        if (high - strip) * LANES <= AHEAD:
                            ahead = (low - high) * LANES + min(AHEAD, (high - low) * LANES)
                            ahead += (-LANES if reverse else LANES) * inner
                    place = at, apart, rows, count, shrink, ahead
                    for k in range(operands):
                        keep_rolled()
                        _read(buffer(frame, k, word), tiles, k * TILE_WORDS, place, padding[k])
                        if is_along:
                            transpose(tiles, k * TILE_WORDS)
                    slot = (strip - low) * fields * LANES
                    state = restore(states, slot, LANES, LANES)
                    row, move = (steps - 1, -1) if reverse else (0, 1)
                    for _ in range(steps if task == RESULTS else 0):
                        keep_rolled()
                        state, row = advance(state, tiles, row * LANES, positions + row), row + move
                    for _ in range(0 if task == RESULTS else steps):
                        keep_rolled()
                        state = advance_quietly(state, tiles, row * LANES, positions + row)
                        row += move
                    for k in range(fields):
                        store(states, slot + k * LANES, LANES, state[k])
                    for k in range(operands, operands + results if task == RESULTS else 0):
                        keep_rolled()
                        target = buffer(frame, k + 1, word)
                        if target.size:
                            if is_along:
                                transpose(tiles, k * TILE_WORDS)
                            _write(target, tiles, k * TILE_WORDS, place)

            for strip in range(low, low if task == RESULTS else high):
                lanes, last = min(width - strip * LANES, LANES), operands + results + 1
                for k in range(fields):
                    keep_rolled()
                    field = load(states, ((strip - low) * fields + k) * LANES, LANES, 0)
                    at = (k * runs + run) * inner + strip * LANES
                    if task == STATES:
                        store(buffer(frame, last, state_word), at, lanes, field)
                    else:
                        store(buffer(frame, last, word), at, lanes, narrow(field))
        return DONE

    return loop
