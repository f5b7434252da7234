"""Masks as bits, and batches of integers reordered by eight of those bits.

The order comes from a table. LLVM makes one instruction of the shuffle where the CPU has one, and a
few loads elsewhere; its own compress and expand would branch on each lane without AVX-512.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from grads._kernels.cpu.compiled.loops.memory import I8, I32, I64, element, low_level
from grads._kernels.cpu.compiled.loops.vectors import BATCH, WORD

_PATTERNS, _LANES = range(2**BATCH), range(BATCH)
# For each pattern of bits, the lane that each lane of the result comes from.
_ORDERS = {
    "pack": [sorted(_LANES, key=lambda k: not bits >> k & 1) for bits in _PATTERNS],
    "spread": [[(bits % 2**k).bit_count() for k in _LANES] for bits in _PATTERNS],
}


def _pointer(context: Any, builder: Any, span: Any, at: Any, lanes: int = BATCH) -> Any:
    first = element(context, builder, span, at, I64(lanes))
    return builder.bitcast(first, ir.VectorType(first.type.pointee, lanes).as_pointer())


def _order(builder: Any, name: str, bits: Any, lane: Any) -> Any:
    """The table's row for the lowest bits, as a vector of `lane`."""
    symbol, row = f"jaxops_{name}_orders", ir.VectorType(I8, BATCH)
    if (table := builder.module.globals.get(symbol)) is None:
        rows = ir.ArrayType(row, len(_PATTERNS))([row(order) for order in _ORDERS[name]])
        table = cgutils.global_constant(builder, symbol, rows)
    order = builder.load(builder.gep(table, [I64(0), builder.and_(bits, I64(_PATTERNS[-1]))]))
    return builder.zext(order, ir.VectorType(lane, BATCH))


def _shuffled(builder: Any, name: str, bits: Any, values: Any) -> Any:
    order, result = _order(builder, name, bits, values.type.element), values.type(None)
    for k in _LANES:
        picked = builder.extract_element(values, builder.extract_element(order, I32(k)))
        result = builder.insert_element(result, picked, I32(k))
    return result


@low_level
def true_bits(mask: Any, at: Any) -> Any:
    """A word of bools as bits."""

    def emit(context: Any, builder: Any, mask: Any, at: Any) -> Any:
        bools = builder.load(_pointer(context, builder, mask, at, WORD), align=1)
        return builder.bitcast(builder.icmp_unsigned("!=", bools, bools.type(None)), I64)

    return types.int64, emit


@low_level
def bit_count(bits: Any) -> Any:
    return types.int64, lambda context, builder, bits: builder.ctpop(bits)


@low_level
def pack_batch(packed: Any, to: Any, spread: Any, at: Any, bits: Any) -> Any:
    """Store a whole batch, which starts with the entries whose bits are set."""

    def emit(context: Any, builder: Any, *words: Any) -> None:
        packed, to, spread, at, bits = words
        values = builder.load(_pointer(context, builder, spread, at), align=1)
        target = _pointer(context, builder, packed, to)
        builder.store(_shuffled(builder, "pack", bits, values), target, align=1)

    return types.void, emit


@low_level
def locate_batch(packed: Any, to: Any, first: Any, bits: Any) -> Any:
    """`pack_batch` of the 32-bit numbers from `first` on."""

    def emit(context: Any, builder: Any, packed: Any, to: Any, first: Any, bits: Any) -> None:
        order = _order(builder, "pack", bits, I32)
        one = builder.insert_element(order.type(None), builder.trunc(first, I32), I32(0))
        numbers = builder.add(order, builder.shuffle_vector(one, one, order.type(None)))
        builder.store(numbers, _pointer(context, builder, packed, to), align=1)

    return types.void, emit


def batch_spreader(has_base: bool) -> Any:
    """A function that undoes `pack_batch`. Lanes whose bits are clear get `base`, or zero."""

    def emit(context: Any, builder: Any, *words: Any) -> None:
        spread, base, at, packed, start, bits = words
        values = builder.load(_pointer(context, builder, packed, start), align=1)
        others = values.type(None)
        if has_base:
            others = builder.load(_pointer(context, builder, base, at), align=1)
        is_set = builder.bitcast(builder.trunc(bits, I8), ir.VectorType(ir.IntType(1), BATCH))
        result = builder.select(is_set, _shuffled(builder, "spread", bits, values), others)
        builder.store(result, _pointer(context, builder, spread, at), align=1)

    return low_level(lambda *kinds: (types.void, emit))
