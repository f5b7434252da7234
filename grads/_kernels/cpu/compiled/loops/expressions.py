"""Vectors with Python's operators, so that a formula emits LLVM's instructions for itself."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core.cgutils import get_or_insert_function

from grads._kernels.cpu.compiled.loops.memory import I32, I64

_LOG_2 = 0.693359375, -2.121944400546905827679e-4  # so short a head has exact multiples
_FRACTION, _BIAS = 52, 1023  # of float64: the bits of its fraction, and the bias of its exponent


def _operator(method: str, *leading: str, **options: Any) -> Any:
    def apply(self: "Vector", other: Any) -> "Vector":
        emit = getattr(self.builder, method)
        return Vector(self.builder, emit(*leading, self.value, self.like(other), **options))

    return apply


def _either(on_floats: Any, on_integers: Any) -> Any:
    def apply(self: "Vector", other: Any) -> "Vector":
        is_integer = isinstance(self.value.type.element, ir.IntType)
        return (on_integers if is_integer else on_floats)(self, other)

    return apply


def _numbers(start: int, count: int) -> Any:
    return ir.VectorType(I32, count)(list(range(start, start + count)))


class Vector:
    """A vector in a function that is being built. The class is the namespace of a formula."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value

    __add__ = _either(_operator("fadd", flags=["contract"]), _operator("add"))
    __sub__ = _operator("fsub", flags=["contract"])
    __mul__ = _operator("fmul", flags=["contract"])
    __truediv__ = _operator("fdiv")
    __or__, __and__ = _operator("or_"), _operator("and_")
    __lt__, __gt__ = _operator("fcmp_ordered", "<"), _operator("fcmp_ordered", ">")
    __ge__ = _either(_operator("fcmp_ordered", ">="), _operator("icmp_signed", ">="))
    __eq__ = _either(_operator("fcmp_ordered", "=="), _operator("icmp_signed", "=="))
    __ne__ = _either(_operator("fcmp_unordered", "!="), _operator("icmp_signed", "!="))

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
        return self.unary("arithmetic.fence")

    def exp(self) -> "Vector":
        """Of floats that are not positive: 2**n exp(r), where they are n log(2) + r."""
        builder, kind, limits = self.builder, self.value.type, self.limits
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

    def unary(self, name: str) -> "Vector":
        """One of LLVM's functions of a float, such as "sqrt"."""
        kind = self.value.type
        name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
        function = get_or_insert_function(self.builder.module, ir.FunctionType(kind, [kind]), name)
        return Vector(self.builder, self.builder.call(function, [self.value]))

    @property
    def limits(self) -> Any:
        return np.finfo("float32" if self.value.type.element == ir.FloatType() else "float64")

    def unit_factor(self) -> tuple["Vector", "Vector"]:
        """2**-e and e, as floats, where e is what `exponent_of` gives."""
        builder, kind, limits = self.builder, self.value.type, self.limits
        words, bias = ir.VectorType(ir.IntType(limits.bits), kind.count), limits.maxexp - 1

        def word(field: int) -> Any:
            return words([field << limits.nmant] * kind.count)

        field = builder.and_(builder.bitcast(self.value, words), word(2 * bias + 1))
        power, most = Vector(builder, builder.bitcast(field, kind)), 2.0 ** (bias - 1)
        power = (power > float(limits.tiny)).where(power, float(limits.tiny))
        field = builder.bitcast((power < most).where(power, most).value, words)
        scale = Vector(builder, builder.bitcast(builder.sub(word(2 * bias), field), kind))
        biased = builder.lshr(field, words([limits.nmant] * kind.count))
        shifted = builder.bitcast(builder.or_(biased, word(bias + limits.nmant)), kind)
        return scale, Vector(builder, shifted) - (2.0**limits.nmant + bias)

    def frexp(self) -> tuple["Vector", "Vector"]:
        """The mantissa and exponent that `ScaledFloat.of` gives, both as floats."""
        scale, exponent = self.unit_factor()
        return self * scale, exponent

    def ldexp(self, exponent: "Vector") -> "Vector":
        """Of float64: times 2**exponent, or the normal power of two that is nearest."""
        builder, kind = self.builder, self.value.type
        exponent = (exponent > 1 - _BIAS).where(exponent, 1 - _BIAS)
        exponent = (exponent < _BIAS - 1).where(exponent, _BIAS - 1)
        words = ir.VectorType(I64, kind.count)
        biased = builder.bitcast((exponent + (2.0**_FRACTION + _BIAS)).value, words)
        scale = builder.shl(biased, words([_FRACTION] * kind.count))
        return self * Vector(builder, builder.bitcast(scale, kind))
