"""The few vector operations that LLVM does not find by itself. It lowers them for any CPU."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from grads._kernels.cpu.compiled.loops.memory import I8, I32, I64, element, low_level

# Eight loads in a row, then eight stores. A processor that may not load past a store of unknown
# address, as in many virtual machines, would otherwise wait out each element in turn.
BATCH = 8
LINE_BYTES = 64
WORD = 64  # as many as an int64 has bits


def splat(builder: Any, word: Any, vector: Any) -> Any:
    one = builder.insert_element(vector(None), builder.trunc(word, vector.element), I32(0))
    return builder.shuffle_vector(one, one, ir.VectorType(I32, vector.count)(None))


def masked(builder: Any, verb: str, vector: Any, result: Any, *operands: Any) -> Any:
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    name = f"llvm.masked.{verb}.v{vector.count}{vector.element.intrinsic_name}.p0"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


def first_lanes(builder: Any, count: Any, lanes: int) -> Any:
    numbers = ir.VectorType(I32, lanes)
    return builder.icmp_signed("<", numbers(list(range(lanes))), splat(builder, count, numbers))


def load_lanes(context: Any, builder: Any, span: Any, at: Any, count: Any, lanes: int) -> Any:
    """A vector of `count` elements, and then zeros."""
    first, mask = element(context, builder, span, at, count), first_lanes(builder, count, lanes)
    vector = ir.VectorType(first.type.pointee, lanes)
    return masked(builder, "load", vector, vector, first, I32(1), mask, vector(None))


def has_avx512(context: Any) -> bool:
    return "+avx512f" in context.codegen().magic_tuple()[2]


def store_lanes(context: Any, builder: Any, span: Any, at: Any, count: Any, values: Any) -> None:
    first, vector = element(context, builder, span, at, count), values.type
    if has_avx512(context):
        mask = first_lanes(builder, count, vector.count)
        masked(builder, "store", vector, ir.VoidType(), values, first, I32(1), mask)
        return
    # Elsewhere a masked store is slow or missing. This makes one store for each bit of the count.
    with builder.if_else(builder.icmp_signed(">=", count, I64(vector.count))) as (whole, partial):
        with whole:
            builder.store(values, builder.bitcast(first, vector.as_pointer()), align=1)
        with partial, builder.if_then(builder.icmp_signed(">", count, I64(0))):
            while (half := values.type.count // 2) > 0:
                low, high = (
                    builder.shuffle_vector(values, values, ir.VectorType(I32, half)([*lanes]))
                    for lanes in (range(half), range(half, 2 * half))
                )
                taken = builder.and_(count, I64(half))
                is_taken = builder.icmp_signed("!=", taken, I64(0))
                with builder.if_then(is_taken):
                    builder.store(low, builder.bitcast(first, low.type.as_pointer()), align=1)
                first, values = builder.gep(first, [taken]), builder.select(is_taken, high, low)


@low_level
def load_batch(span: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, span: Any, at: Any) -> Any:
        first = element(context, builder, span, at, I64(BATCH))
        loaded = [builder.load(builder.gep(first, [I64(k)])) for k in range(BATCH)]
        return cgutils.pack_array(builder, loaded)

    return types.UniTuple(span.dtype, BATCH), emit


@low_level
def fill_batch(span: Any, at: Any, word: Any) -> Any:
    """Store a batch of copies of an integer."""

    def emit(context: Any, builder: Any, span: Any, at: Any, word: Any) -> None:
        vector = ir.VectorType(span.type.elements[0].pointee, BATCH)
        store_lanes(context, builder, span, at, I64(BATCH), splat(builder, word, vector))

    return types.void, emit


def line_mover(adds: bool) -> Any:
    """A function that copies up to a cache line of integers, or adds as many real floats."""

    def typer(target: Any, to: Any, source: Any, start: Any, count: Any) -> Any:
        lanes = 8 * LINE_BYTES // target.dtype.bitwidth

        def emit(context: Any, builder: Any, *words: Any) -> None:
            target, to, source, start, count = words
            values = load_lanes(context, builder, source, start, count, lanes)
            if adds:
                values = builder.fadd(
                    load_lanes(context, builder, target, to, count, lanes), values
                )
            store_lanes(context, builder, target, to, count, values)

        return types.void, emit

    return low_level(typer)


def strided_mover(step: int, extracts: bool) -> Any:
    """A function that writes a batch of integers `step` apart, or takes them and leaves zeros."""
    lanes = BATCH * step
    spread, mask = ir.VectorType(I32, lanes), ir.VectorType(ir.IntType(1), lanes)
    mask = mask([int(k % step == 0) for k in range(lanes)])

    def emit(context: Any, builder: Any, x: Any, at: Any, value: Any, start: Any) -> None:
        first = element(context, builder, x, at, I64(lanes - step + 1))
        vector = ir.VectorType(first.type.pointee, lanes)
        written = vector(None)
        if extracts:
            wide = masked(builder, "load", vector, vector, first, I32(1), mask, written)
            picks = ir.VectorType(I32, BATCH)(list(range(0, lanes, step)))
            store_lanes(
                context,
                builder,
                value,
                start,
                I64(BATCH),
                builder.shuffle_vector(wide, wide, picks),
            )
        else:
            batch = load_lanes(context, builder, value, start, I64(BATCH), BATCH)
            written = builder.shuffle_vector(
                batch, batch, spread([k // step for k in range(lanes)])
            )
        masked(builder, "store", vector, ir.VoidType(), written, first, I32(1), mask)

    return low_level(lambda *kinds: (types.void, emit))


def forbid_unrolling(builder: Any) -> None:
    """Keeps LLVM from unrolling the loop around it, which slows short loops and compilation."""
    nothing = ir.InlineAsm(ir.FunctionType(ir.VoidType(), []), "", "", side_effect=True)
    builder.call(nothing, [], attrs=["convergent"])


@low_level
def keep_rolled() -> Any:
    return types.void, lambda context, builder: forbid_unrolling(builder)


def transposed_tile(builder: Any, rows: list[Any]) -> list[Any]:
    """The columns of a square of vectors, by exchanging ever larger blocks across its diagonal."""
    size, rows = len(rows), list(rows)
    for block in (2**k for k in range(size.bit_length() - 1)):
        low = [k + size - block if k & block else k for k in range(size)]
        orders = [ir.VectorType(I32, size)([k + shift for k in low]) for shift in (0, block)]
        for i in (i for i in range(size) if not i & block):
            pair = rows[i], rows[i + block]
            rows[i], rows[i + block] = (builder.shuffle_vector(*pair, order) for order in orders)
    return rows


@low_level
def batch_is_below(span: Any, at: Any, limit: Any) -> Any:
    """Whether a batch of integers lies in [0, limit)."""

    def emit(context: Any, builder: Any, span: Any, at: Any, limit: Any) -> Any:
        batch = load_lanes(context, builder, span, at, I64(BATCH), BATCH)
        beyond = builder.icmp_unsigned(">=", batch, splat(builder, limit, batch.type))
        return builder.icmp_unsigned("==", builder.bitcast(beyond, I8), I8(0))

    return types.boolean, emit


@low_level
def bits_within(index: Any, at: Any, count: Any, wrap: Any, start: Any, end: Any) -> Any:
    """Bit `k` is whether `index[at + k]`, plus `wrap` if negative, is in [start, end)."""

    def emit(context: Any, builder: Any, index: Any, at: Any, count: Any, *words: Any) -> Any:
        given = load_lanes(context, builder, index, at, count, WORD)
        wrap, start, end = (splat(builder, word, given.type) for word in words)
        is_negative = builder.icmp_signed("<", given, given.type(None))
        offset = builder.sub(builder.select(is_negative, builder.add(given, wrap), given), start)
        inside = builder.icmp_unsigned("<", offset, builder.sub(end, start))
        return builder.bitcast(builder.and_(inside, first_lanes(builder, count, WORD)), I64)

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
        terms = load_lanes(context, builder, span, at, count, BATCH)
        for distance in (4, 2, 1):
            partners = ir.VectorType(I32, BATCH)([k ^ distance for k in range(BATCH)])
            terms = builder.fadd(terms, builder.shuffle_vector(terms, terms, partners))
        return builder.extract_element(terms, I32(0))

    return span.dtype, emit
