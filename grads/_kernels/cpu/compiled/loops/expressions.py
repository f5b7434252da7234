"""Vectors with Python's operators, so that a formula emits LLVM's instructions for itself."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core.cgutils import get_or_insert_function

from grads._kernels.cpu.compiled.loops.memory import I32

_LOG_2 = 0.693359375, -2.121944400546905827679e-4  # so short a head has exact multiples


def _operator(method: str, *leading: str, **options: Any) -> Any:
    def apply(self: "Vector", other: Any) -> "Vector":
        emit = getattr(self.builder, method)
        return Vector(self.builder, emit(*leading, self.value, self.like(other), **options))

    return apply


def _numbers(start: int, count: int) -> Any:
    return ir.VectorType(I32, count)(list(range(start, start + count)))


class Vector:
    """A vector in a function that is being built. The class is the namespace of a formula."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value

    __add__ = _operator("fadd", flags=["contract"])
    __sub__ = _operator("fsub", flags=["contract"])
    __mul__ = _operator("fmul", flags=["contract"])
    __truediv__ = _operator("fdiv")
    __or__, __and__ = _operator("or_"), _operator("and_")
    __lt__, __gt__ = _operator("fcmp_ordered", "<"), _operator("fcmp_ordered", ">")
    __eq__, __ne__ = _operator("fcmp_ordered", "=="), _operator("fcmp_unordered", "!=")

    def like(self, other: Any) -> Any:
        """The value of `other`, or this kind of vector full of a number."""
        kind = self.value.type
        return other.value if isinstance(other, Vector) else kind([other] * kind.count)

    @staticmethod
    def joined(builder: Any, vectors: Sequence[Any]) -> "Vector":
        """A power of two of vectors, end to end."""
        while len(vectors) > 1:
            order = _numbers(0, 2 * vectors[0].type.count)
            pairs = zip(vectors[::2], vectors[1::2], strict=True)
            vectors = [builder.shuffle_vector(*pair, order) for pair in pairs]
        return Vector(builder, vectors[0])

    def split(self, lanes: int) -> list["Vector"]:
        builder, value = self.builder, self.value
        orders = [_numbers(start, lanes) for start in range(0, value.type.count, lanes)]
        return [Vector(builder, builder.shuffle_vector(value, value, order)) for order in orders]

    def where(self, chosen: Any, other: Any) -> "Vector":
        model = chosen if isinstance(chosen, Vector) else other
        selected = self.builder.select(self.value, model.like(chosen), model.like(other))
        return Vector(self.builder, selected)

    def fenced(self) -> "Vector":
        """The same floats, of which LLVM no longer knows where they came from."""
        kind = self.value.type
        name = f"llvm.arithmetic.fence.v{kind.count}{kind.element.intrinsic_name}"
        fence = get_or_insert_function(self.builder.module, ir.FunctionType(kind, [kind]), name)
        return Vector(self.builder, self.builder.call(fence, [self.value]))

    def exp(self) -> "Vector":
        """Of floats that are not positive: 2**n exp(r), where they are n log(2) + r."""
        builder, kind = self.builder, self.value.type
        limits = np.finfo("float32" if kind.element == ir.FloatType() else "float64")
        rounder = 1.5 * 2.0**limits.nmant + limits.maxexp - 1  # leaves n, biased, in the last bits
        rounded = self * (1 / math.log(2)) + rounder
        n = rounded - rounder
        r, degree = self - n * _LOG_2[0] - n * _LOG_2[1], 7 if limits.bits == 32 else 13
        series = Vector(builder, self.like(1 / math.factorial(degree)))
        for power in reversed(range(degree)):
            series = series * r + 1 / math.factorial(power)
        words = ir.VectorType(ir.IntType(limits.bits), kind.count)
        scale = builder.shl(
            builder.bitcast(rounded.value, words), words([limits.nmant] * kind.count)
        )
        result = series * Vector(builder, builder.bitcast(scale, kind))
        return (self < math.log(limits.tiny)).where(0.0, result)  # XLA flushes subnormals too
