"""A vector type with arithmetic, for loops that LLVM does not vectorise well by itself.

A number beside a vector stands for a vector of it. LLVM lowers these for any CPU.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from grads._kernels.cpu.compiled.loops.expressions import Vector
from grads._kernels.cpu.compiled.loops.memory import (
    I32,
    I64,
    element,
    inlined,
    low_level,
    span_at,
    stack_array,
)
from grads._kernels.cpu.compiled.loops.vectors import first_lanes, masked, splat, store_lanes

LANES = 16
_INSTRUCTIONS = {
    operator.add: ("fadd", "add"),
    operator.sub: ("fsub", "sub"),
    operator.mul: ("fmul", "mul"),
    operator.truediv: ("fdiv", None),
    operator.and_: (None, "and_"),
    operator.or_: (None, "or_"),
    operator.xor: (None, "xor"),
    operator.lshift: (None, "shl"),
}
_COMPARISONS = {operator.eq: "==", operator.ne: "!=", operator.lt: "<", operator.gt: ">"}


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        one = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(one, LANES))


def _joint(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, Lanes)), None)


def as_lanes(context: Any, builder: Any, value: Any, given: Any, wanted: Lanes) -> Any:
    if isinstance(given, Lanes):
        return value
    number = context.cast(builder, value, given, wanted.dtype)
    return splat(builder, number, context.get_value_type(wanted))


def _define(operation: Any) -> None:
    @infer_global(operation)
    class _Typing(AbstractTemplate):
        def generic(self, args: Any, keywords: Any) -> Any:
            if kind := _joint(*args):
                return (Lanes(types.boolean) if operation in _COMPARISONS else kind)(*args)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, pairs = _joint(*signature.args), zip(values, signature.args, strict=True)
        operands = [as_lanes(context, builder, value, given, kind) for value, given in pairs]
        is_float = isinstance(kind.dtype, types.Float)
        if operation in _INSTRUCTIONS:
            return getattr(builder, _INSTRUCTIONS[operation][not is_float] or "")(*operands)
        if is_float:
            compare = builder.fcmp_unordered if operation is operator.ne else builder.fcmp_ordered
        else:
            compare = builder.icmp_signed if kind.dtype.signed else builder.icmp_unsigned
        return compare(_COMPARISONS[operation], *operands)

    for kinds in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(operation, *kinds)(emit)


for _operation in (*_INSTRUCTIONS, *_COMPARISONS):
    _define(_operation)


@low_level
def filled(number: Any, dtype: Any) -> Any:
    kind = Lanes(dtype.dtype)
    return kind, lambda context, builder, value, _: as_lanes(context, builder, value, number, kind)


@intrinsic
def lane_numbers(_: Any) -> Any:
    return Lanes(types.int32)(), lambda *_: ir.VectorType(I32, LANES)(list(range(LANES)))


@low_level
def load(span: Any, at: Any, count: Any, padding: Any) -> Any:
    """`count` elements, at most `LANES`, and then `padding`."""
    kind = Lanes(span.dtype)

    def emit(context: Any, builder: Any, span: Any, at: Any, count: Any, rest: Any) -> Any:
        first, mask = element(context, builder, span, at, count), first_lanes(builder, count, LANES)
        rest = as_lanes(context, builder, rest, padding, kind)
        return masked(builder, "load", rest.type, rest.type, first, I32(1), mask, rest)

    return kind, emit


@low_level
def _gather(span: Any, at: Any, apart: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, span: Any, at: Any, apart: Any, count: Any) -> Any:
        last = builder.sub(count, I64(1))
        values = None
        for k in range(LANES):  # spare lanes repeat the last element
            number = builder.select(builder.icmp_signed("<", last, I64(k)), last, I64(k))
            place = builder.add(at, builder.mul(number, apart))
            value = builder.load(element(context, builder, span, place))
            values = values or ir.VectorType(value.type, LANES)(None)
            values = builder.insert_element(values, value, I32(k))
        return values

    return Lanes(span.dtype), emit


@inlined
def load_apart(span: Any, at: int, apart: int, count: int) -> Any:
    """`count` elements, at least one, that lie `apart`. The other lanes hold anything."""
    return load(span, at, count, 0) if apart == 1 else _gather(span, at, apart, count)


def each_lane(function: Any, source: Any, dtype: Any) -> Any:
    """A function of lanes from a branch-free one of numbers, from `source` to `dtype`."""
    room = stack_array(2 * LANES)

    @inlined
    def apply(values: Any) -> Any:
        given, results = span_at(room(), LANES, source), span_at(room(), LANES, dtype)
        store(given, 0, LANES, values)
        for k in range(LANES):
            results[k] = function(given[k])
        return load(results, 0, LANES, 0)

    return apply


@low_level
def store(span: Any, at: Any, count: Any, values: Any) -> Any:
    """Write the first `count` lanes."""
    return types.void, store_lanes


@low_level
def where(mask: Any, chosen: Any, other: Any) -> Any:
    kind = _joint(chosen, other)

    def emit(context: Any, builder: Any, mask: Any, *values: Any) -> Any:
        pairs = zip(values, (chosen, other), strict=True)
        return builder.select(mask, *(as_lanes(context, builder, *pair, kind) for pair in pairs))

    return kind, emit


@low_level
def exchanged(values: Any, distance: Any) -> Any:
    """Lane `k` of the result is lane `k ^ distance`. With a constant distance it is one shuffle."""

    def emit(context: Any, builder: Any, values: Any, distance: Any) -> Any:
        result = values
        for k in range(LANES):
            partner = builder.extract_element(values, builder.xor(distance, I64(k)))
            result = builder.insert_element(result, partner, I32(k))
        return result

    return values, emit


@low_level
def lane(values: Any, number: Any) -> Any:
    return values.dtype, lambda context, builder, *operands: builder.extract_element(*operands)


def across_lanes(combine: Any) -> Any:
    """A function that gives every lane the combination of all."""

    @inlined
    def reduce(values: Any) -> Any:
        values = combine(values, exchanged(values, 8))
        values = combine(values, exchanged(values, 4))
        values = combine(values, exchanged(values, 2))
        return combine(values, exchanged(values, 1))

    return reduce


@low_level
def exp_of_negative(values: Any) -> Any:
    return values, lambda context, builder, x: Vector(builder, x).exp().value
