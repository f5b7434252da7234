"""Vectors with Python's operators, so that a formula emits LLVM's instructions for itself."""

import math
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core.cgutils import get_or_insert_function

from grads._kernels.cpu.compiled.loops.memory import I32

# The series of exp(r), highest power first; within an ulp for |r| <= log(2) / 2.
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(7, -1, -1))
_LOG_2 = 0.693359375, math.log(2) - 0.693359375  # so short a head has exact multiples
_ROUNDER = 1.5 * 2**23  # a float32 sum with this has no fraction, and ends in the integer's bits
_LEAST_EXPONENT = -87.3  # below, exp is subnormal, which XLA flushes to 0 too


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
        """Of float32 that is not positive: 2**n * exp(r), where the argument is n log(2) + r."""
        builder, words = self.builder, ir.VectorType(I32, self.value.type.count)
        rounded = self * (1 / math.log(2)) + _ROUNDER
        n = rounded - _ROUNDER
        r = self - n * _LOG_2[0] - n * _LOG_2[1]
        series = Vector(builder, self.like(_EXP_SERIES[0]))
        for coefficient in _EXP_SERIES[1:]:
            series = series * r + coefficient
        biased = builder.add(builder.bitcast(rounded.value, words), words([127] * words.count))
        scale = builder.bitcast(builder.shl(biased, words([23] * words.count)), self.value.type)
        return (self < _LEAST_EXPONENT).where(0.0, series * Vector(builder, scale))
