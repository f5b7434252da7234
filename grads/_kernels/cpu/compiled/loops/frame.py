"""A call's buffers and attributes, and how its work is divided."""

from typing import Any

import numpy as np

from grads._kernels.cpu.compiled import abi
from grads._kernels.cpu.compiled.loops.memory import inlined, span_at, struct_at

# What a loop returns. The statuses of all pieces are joined by OR.
DONE, BAD_INDEX, NO_MEMORY = 0, 1, 2
# XLA sorts a call's attributes by name.
AFTER_VALUE, BEFORE_VALUE, LAUNCH, PLAN = range(4)


@inlined
def _described(frame: Any, number: int) -> Any:
    operands = frame.args.size
    if number < operands:
        address = span_at(frame.args.args, operands, np.int64)[number]
    else:
        address = span_at(frame.rets.rets, frame.rets.size, np.int64)[number - operands]
    return struct_at(address, abi.Buffer)


@inlined
def address_of_buffer(frame: Any, number: int) -> int:
    return _described(frame, number).data


@inlined
def buffer(frame: Any, number: int, dtype: Any) -> Any:
    """An operand or, counting on from the last of them, a result."""
    described = _described(frame, number)
    dims, size = span_at(described.dims, described.rank, np.int64), 1
    for axis in range(described.rank):
        size *= dims[axis]
    return span_at(described.data, size, dtype)


@inlined
def attribute(frame: Any, number: int) -> int:
    return span_at(frame.attrs.attrs, frame.attrs.size, np.int64)[number]


@inlined
def plan_of(frame: Any, number: int, dtype: Any) -> Any:
    return struct_at(struct_at(attribute(frame, number), abi.Array).data, dtype)


@inlined
def share(total: int, part: int, parts: int) -> tuple[int, int]:
    """The bounds of one of `parts` nearly equal parts of `range(total)`."""
    size, spare = total // parts, total % parts
    return part * size + min(part, spare), (part + 1) * size + min(part + 1, spare)


@inlined
def divide_up(total: int, size: int) -> int:
    return (total + size - 1) // size
