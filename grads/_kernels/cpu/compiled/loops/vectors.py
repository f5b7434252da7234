"""The few vector operations that LLVM does not find by itself. It lowers them for any CPU."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from grads._kernels.cpu.compiled.loops.memory import I8, I32, I64, element, low_level

# Eight loads in a row, then eight stores. A processor that may not load past a store of unknown
# address, as in many virtual machines, would otherwise wait out each element in turn.
BATCH = 8
WORD = 64  # as many as an int64 has bits


def _splat(builder: Any, word: Any, vector: Any) -> Any:
    one = builder.insert_element(vector(None), builder.trunc(word, vector.element), I32(0))
    return builder.shuffle_vector(one, one, ir.VectorType(I32, vector.count)(None))


def _load(context: Any, builder: Any, span: Any, at: Any, count: Any, lanes: int) -> Any:
    """A vector of `count` elements and then zeros, and which of its lanes are the former."""
    first, numbers = element(context, builder, span, at, count), ir.VectorType(I32, lanes)
    vector = ir.VectorType(first.type.pointee, lanes)
    mask = builder.icmp_signed("<", numbers(list(range(lanes))), _splat(builder, count, numbers))
    kind = ir.FunctionType(vector, [first.type, I32, mask.type, vector])
    name = f"llvm.masked.load.v{lanes}{vector.element.intrinsic_name}.p0"
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, [first, I32(1), mask, vector(None)]), mask


@low_level
def load_batch(span: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, span: Any, at: Any) -> Any:
        first = element(context, builder, span, at, I64(BATCH))
        loaded = [builder.load(builder.gep(first, [I64(k)])) for k in range(BATCH)]
        return cgutils.pack_array(builder, loaded)

    return types.UniTuple(span.dtype, BATCH), emit


@low_level
def batch_is_below(span: Any, at: Any, limit: Any) -> Any:
    """Whether a batch of integers lies in [0, limit)."""

    def emit(context: Any, builder: Any, span: Any, at: Any, limit: Any) -> Any:
        batch, _ = _load(context, builder, span, at, I64(BATCH), BATCH)
        beyond = builder.icmp_unsigned(">=", batch, _splat(builder, limit, batch.type))
        return builder.icmp_unsigned("==", builder.bitcast(beyond, I8), I8(0))

    return types.boolean, emit


@low_level
def bits_within(index: Any, at: Any, count: Any, wrap: Any, start: Any, end: Any) -> Any:
    """Bit `k` is whether `index[at + k]`, plus `wrap` if negative, is in [start, end)."""

    def emit(context: Any, builder: Any, index: Any, at: Any, count: Any, *words: Any) -> Any:
        given, mask = _load(context, builder, index, at, count, WORD)
        wrap, start, end = (_splat(builder, word, given.type) for word in words)
        is_negative = builder.icmp_signed("<", given, given.type(None))
        offset = builder.sub(builder.select(is_negative, builder.add(given, wrap), given), start)
        inside = builder.icmp_unsigned("<", offset, builder.sub(end, start))
        return builder.bitcast(builder.and_(inside, mask), I64)

    return types.int64, emit


@low_level
def first_bit(bits: Any) -> Any:
    return types.int64, lambda context, builder, bits: builder.cttz(bits, ir.IntType(1)(1))


@low_level
def last_bit(bits: Any) -> Any:
    def emit(context: Any, builder: Any, bits: Any) -> Any:
        return builder.sub(I64(WORD - 1), builder.ctlz(bits, ir.IntType(1)(1)))

    return types.int64, emit


@low_level
def short_sum(span: Any, at: Any, count: Any) -> Any:
    """The sum of up to a batch of real floats, with no branch on their number."""

    def emit(context: Any, builder: Any, span: Any, at: Any, count: Any) -> Any:
        terms, _ = _load(context, builder, span, at, count, BATCH)
        for distance in (4, 2, 1):
            partners = ir.VectorType(I32, BATCH)([k ^ distance for k in range(BATCH)])
            terms = builder.fadd(terms, builder.shuffle_vector(terms, terms, partners))
        return builder.extract_element(terms, I32(0))

    return span.dtype, emit
