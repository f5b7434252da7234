"""The peak and the tail of each row, as the reference defines them, in one pass over memory."""

from typing import Any

import numpy as np

from grads._kernels.cpu.compiled.loops.arithmetic import Format
from grads._kernels.cpu.compiled.loops.frame import DONE, PLAN, buffer, divide_up, plan_of, share
from grads._kernels.cpu.compiled.loops.lanes import (
    LANES,
    across_lanes,
    each_lane,
    exp_of_negative,
    filled,
    lane,
    load,
    load_apart,
    store,
    where,
)
from grads._kernels.cpu.compiled.loops.memory import inlined, prefetch, span_at, stack_array
from grads._kernels.cpu.compiled.loops.vectors import keep_rolled
from grads._kernels.cpu.compiled.softmax import VIEW

BLOCK = 1024  # elements that are read twice, the second time from the first-level cache
DEPTH = BLOCK // LANES
_widened = stack_array(BLOCK)
_larger = inlined(lambda a, b: where(b > a, b, a))
_largest, _total = across_lanes(_larger), across_lanes(inlined(lambda a, b: a + b))


@inlined
def _add_terms(values: Any, peak: Any, rest: Any, ties: Any) -> tuple[Any, Any]:
    is_peak = values == peak
    terms = where(is_peak, 0.0, exp_of_negative(values - peak))
    return rest + terms, where(is_peak, ties + 1.0, ties)


@inlined
def _ratio(peak: Any, other: Any) -> Any:
    """The exponential of the lower peak over that of the higher."""
    gap = where(other > peak, peak - other, other - peak)
    return exp_of_negative(where(other == peak, 0.0, gap))


def build(layout: str, dtype: str) -> Any:
    """The buffers are (x; peaks, tails). Lanes lie "along" one long row, or "across" several."""
    stored, working, widen, _ = Format.of(dtype)
    is_half = stored != working

    @inlined
    def of_block(block: Any, start: int, count: int, x: Any, ahead: int) -> tuple[Any, Any]:
        whole = count - count % LANES
        last = load(block, start + whole, count - whole, -np.inf)
        peak = _larger(filled(-np.inf, working), last)
        for k in range(0, whole, LANES):
            peak = _larger(peak, load(block, start + k, LANES, 0.0))
        peak, zeros = _largest(peak), filled(0.0, working)
        rest, ties = _add_terms(last, peak, zeros, zeros) if whole < count else (zeros, zeros)
        for k in range(0, whole, LANES):
            keep_rolled()
            prefetch(x, ahead + k)
            rest, ties = _add_terms(load(block, start + k, LANES, 0.0), peak, rest, ties)
        return peak, lane(_total(rest) + (_total(ties) - 1.0), 0)

    def along(frame: Any, piece: int, pieces: int, threads: int) -> int:
        x, length = buffer(frame, 0, stored), plan_of(frame, PLAN, VIEW).length
        peaks, tails = buffer(frame, 1, working), buffer(frame, 2, working)
        block = span_at(_widened(), BLOCK, working) if is_half else buffer(frame, 0, working)
        for row in range(*share(peaks.size, piece, pieces)):
            peak, tail = filled(0.0, working), 0.0  # in float64, so that it does not drift
            for done in range(0, length, BLOCK):
                at, count = row * length + done, min(BLOCK, length - done)
                for k in range(count if is_half else 0):
                    block[k] = widen(x[at + k])
                top, rest = of_block(block, 0 if is_half else at, count, x, at + BLOCK)
                if done == 0:
                    peak, tail = top, rest
                    continue
                if lane(top, 0) > lane(peak, 0):
                    peak, top, tail, rest = top, peak, rest, tail
                tail += (1.0 + rest) * lane(_ratio(peak, top), 0)
            peaks[row], tails[row] = lane(peak, 0), tail
        return DONE

    def across(frame: Any, piece: int, pieces: int, threads: int) -> int:
        x, plan = buffer(frame, 0, stored), plan_of(frame, PLAN, VIEW)
        peaks, tails = buffer(frame, 1, working), buffer(frame, 2, working)
        block, zeros = span_at(_widened(), BLOCK, working), filled(0.0, working)
        length, inner = plan.length, plan.inner
        # Neighbours along the inner axis share a vector; without one, successive rows do.
        width, apart = (inner, 1) if inner > 1 else (peaks.size, length)
        strips = divide_up(width, LANES)
        for tile in range(*share(peaks.size // width * strips, piece, pieces)):
            outer, first = tile // strips, tile % strips * LANES
            start, lanes = outer * length * inner + first * apart, min(LANES, width - first)
            peak, tail = zeros, zeros
            for done in range(0, length, DEPTH):
                count, top = min(DEPTH, length - done), filled(-np.inf, working)
                for k in range(count):
                    keep_rolled()
                    at = start + (done + k) * inner
                    prefetch(x, at + DEPTH * inner)
                    values = widened(load_apart(x, at, apart, lanes))
                    store(block, k * LANES, LANES, values)
                    top = _larger(top, values)
                rest, ties = zeros, zeros - 1.0
                for k in range(count):
                    keep_rolled()
                    rest, ties = _add_terms(load(block, k * LANES, LANES, 0.0), top, rest, ties)
                rest = rest + ties
                if done:
                    rises = top > peak
                    higher, lower = where(rises, rest, tail), where(rises, tail, rest)
                    top, rest = _larger(peak, top), higher + (1.0 + lower) * _ratio(peak, top)
                peak, tail = top, rest
            store(peaks, outer * width + first, lanes, peak)
            store(tails, outer * width + first, lanes, tail)
        return DONE

    widened = each_lane(widen, stored, working) if is_half else widen
    return along if layout == "along" else across
