"""Binary searches, several vectors of them in step so that their loads overlap."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from grads._kernels.cpu.compiled.loops.frame import DONE, PLAN, buffer, plan_of, share
from grads._kernels.cpu.compiled.loops.keys import keys_of, write_keys
from grads._kernels.cpu.compiled.loops.lanes import LANES, Lanes, load, store, where
from grads._kernels.cpu.compiled.loops.memory import (
    I32,
    clear,
    copy,
    element,
    low_level,
    span_at,
    stack_array,
)
from grads._kernels.cpu.compiled.loops.vectors import keep_rolled
from grads._kernels.cpu.compiled.order import SEARCH

BLOCK = 256
_block = stack_array(BLOCK)


@low_level
def _load_at(span: Any, at: Any, offsets: Any) -> Any:
    def emit(context: Any, builder: Any, span: Any, at: Any, offsets: Any) -> Any:
        first = element(context, builder, span, at)
        vector, pointers = (ir.VectorType(kind, LANES) for kind in (first.type.pointee, first.type))
        addresses = builder.gep(first, [offsets], source_etype=vector.element)
        addresses.type = pointers  # llvmlite does not know that a vector of offsets gives one
        operands = addresses, I32(1), ir.VectorType(ir.IntType(1), LANES)([1] * LANES), vector(None)
        name = f"llvm.masked.gather.v{LANES}{vector.element.intrinsic_name}.v{LANES}p0"
        kind = ir.FunctionType(vector, [operand.type for operand in operands])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)

    return Lanes(span.dtype), emit


def build(dtype: str) -> Any:
    """The buffers are (sequences, values; positions)."""
    key = np.dtype(dtype).type

    def loop(frame: Any, piece: int, pieces: int, threads: int) -> int:
        plan, result = plan_of(frame, PLAN, SEARCH), buffer(frame, 2, np.int32)
        sequences, values = buffer(frame, 0, key), buffer(frame, 1, key)
        keys, passed = span_at(_block(), BLOCK, key), span_at(_block(), BLOCK, np.int32)
        infinity, flip, right = plan.infinity, plan.flip, plan.right
        at, end = share(values.size, piece, pieces)
        while at < end:
            row = at // plan.count
            count = min(BLOCK, end - at, (row + 1) * plan.count - at)
            origin, left = row // plan.repeat % plan.sequences * plan.length, plan.length
            write_keys(plan, keys, values, at, count)
            clear(passed, 0, BLOCK)
            while left:  # each answer is from `passed` to `passed + left`
                step = (left + 1) // 2
                for k in range(0, count, LANES):
                    keep_rolled()
                    before, own = load(passed, k, LANES, 0), load(keys, k, LANES, 0)
                    probe = keys_of(_load_at(sequences, origin + step - 1, before), infinity, flip)
                    if right:
                        store(passed, k, LANES, where(probe > own, before, before + step))
                    else:
                        store(passed, k, LANES, where(probe < own, before + step, before))
                left -= step
            copy(result, at, passed, 0, count)
            at += count
        return DONE

    return loop
