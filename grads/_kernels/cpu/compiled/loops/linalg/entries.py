"""Arithmetic on lanes that may be complex, so that each method is written once for both."""

from collections.abc import Callable
from itertools import zip_longest
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from grads._kernels.cpu.compiled.loops.expressions import Vector
from grads._kernels.cpu.compiled.loops.lanes import LANES, Lanes, as_lanes
from grads._kernels.cpu.compiled.loops.memory import low_level


class ComplexLanes(types.Type):
    """Two `Lanes(dtype)`: the real parts and the imaginary ones."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"ComplexLanes({dtype})")


@register_model(ComplexLanes)
class _ComplexModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: ComplexLanes) -> None:
        part = manager.lookup(Lanes(kind.dtype)).get_value_type()
        super().__init__(manager, kind, ir.ArrayType(part, 2))


class Entry:
    """Real or complex lanes, or a mask, in a function that is being built."""

    def __init__(self, *parts: Vector) -> None:
        self.parts, self.limits = parts, parts[0].limits

    @staticmethod
    def of(context: Any, builder: Any, value: Any, kind: Any, dtype: Any) -> "Entry":
        if isinstance(kind, ComplexLanes):
            return Entry(*(Vector(builder, builder.extract_value(value, k)) for k in (0, 1)))
        return Entry(Vector(builder, as_lanes(context, builder, value, kind, Lanes(dtype))))

    def vectors(self, kind: Any) -> list[Any]:
        """The parts of a value of this Numba type."""
        values = [part.value for part in self.parts] + [self.parts[0].like(0)]
        return values[: 1 + isinstance(kind, ComplexLanes)]

    def value(self, kind: Any) -> Any:
        first, *rest = self.vectors(kind)
        return cgutils.pack_array(self.parts[0].builder, [first, *rest]) if rest else first

    def like(self, other: Any) -> "Entry":
        own = self.parts[0]
        return other if isinstance(other, Entry) else Entry(Vector(own.builder, own.like(other)))

    def _pairs(self, other: Any) -> Any:
        return zip_longest(self.parts, self.like(other).parts, fillvalue=self.like(0).parts[0])

    def __add__(self, other: Any) -> "Entry":
        return Entry(*(x + y for x, y in self._pairs(other)))

    def __sub__(self, other: Any) -> "Entry":
        return Entry(*(x - y for x, y in self._pairs(other)))

    def __mul__(self, other: Any) -> "Entry":
        (a, *b), (c, *d) = sorted((self.parts, self.like(other).parts), key=len)
        return (
            Entry(a * c - b[0] * d[0], a * d[0] + b[0] * c)
            if b
            else Entry(a * c, *(a * x for x in d))
        )

    def __truediv__(self, other: Any) -> "Entry":
        other = self.like(other)
        if len(other.parts) == 1:
            return Entry(*(part / other.parts[0] for part in self.parts))
        scale = other.unit_factor()[0]  # keeps the square in range
        return self * ((other * scale).conj() / (other * scale).squared()) * scale

    def __gt__(self, other: Any) -> "Entry":
        return Entry(self.parts[0] > self.like(other).parts[0])

    def __and__(self, other: "Entry") -> "Entry":
        return Entry(self.parts[0] & other.parts[0])

    def equals(self, other: Any) -> "Entry":
        first, *rest = (x == y for x, y in self._pairs(other))
        return Entry(first & rest[0] if rest else first)

    def where(self, chosen: "Entry", other: Any) -> "Entry":
        return Entry(*(self.parts[0].where(x, y) for x, y in chosen._pairs(other)))

    def conj(self) -> "Entry":
        return Entry(self.parts[0], *(part * -1 for part in self.parts[1:]))

    def real(self) -> "Entry":
        return Entry(self.parts[0])

    def squared(self) -> "Entry":
        """|x|²."""
        return (self.conj() * self).real()

    def sqrt(self) -> "Entry":
        return Entry(self.parts[0].unary("sqrt"))

    def maximum(self, other: Any) -> "Entry":
        """Of real lanes. It is `other` where either is NaN."""
        return (self > other).where(self, other)

    def magnitude(self) -> "Entry":
        first, *rest = (Entry(part.unary("fabs")) for part in self.parts)
        return first.maximum(rest[0]) if rest else first

    def unit_factor(self) -> tuple["Entry", ...]:
        return tuple(map(Entry, self.magnitude().parts[0].unit_factor()))


def formula(*results: str) -> Callable[[Callable[..., Any]], Any]:
    """Makes a function of `Entry` callable in a loop, on lanes and numbers.

    Each result is "real", a "mask", or an "entry", which is complex if any argument is.
    """

    def typer(function: Callable[..., Any], *kinds: Any) -> Any:
        floats = [k for k in kinds if isinstance(getattr(k, "dtype", None), types.Float)]
        entry = max(floats, key=lambda kind: isinstance(kind, ComplexLanes))
        named = {"entry": entry, "real": Lanes(entry.dtype), "mask": Lanes(types.boolean)}
        wanted = [named[name] for name in results]
        result = types.Tuple(wanted) if len(wanted) > 1 else wanted[0]

        def emit(context: Any, builder: Any, *values: Any) -> Any:
            pairs = zip(values, kinds, strict=True)
            found = function(*(Entry.of(context, builder, *pair, entry.dtype) for pair in pairs))
            if len(wanted) == 1:
                return found.value(result)
            return context.make_tuple(builder, result, map(Entry.value, found, wanted))

        return result, emit

    return lambda function: low_level(lambda *kinds: typer(function, *kinds))


plus = formula("entry")(Entry.__add__)
times = formula("entry")(Entry.__mul__)
quotient = formula("entry")(Entry.__truediv__)
plus_product = formula("entry")(lambda total, x, y: total + x * y)
minus_product = formula("entry")(lambda total, x, y: total - x * y)
# Without the fence, LLVM makes a masked store of an update in place, which is slow before AVX-512.
choose = formula("entry")(lambda *args: Entry(*(x.fenced() for x in Entry.where(*args).parts)))
conj = formula("entry")(Entry.conj)
real = formula("real")(Entry.real)
sqrt = formula("real")(Entry.sqrt)
maximum = formula("real")(Entry.maximum)
magnitude = formula("real")(Entry.magnitude)
plus_squared = formula("real")(lambda total, x: total + x.squared())
unit_factor = formula("real", "real")(Entry.unit_factor)
is_finite = formula("mask")(lambda x: (x * 0).equals(0))


@low_level
def any_lane(mask: Any) -> Any:
    bits = ir.IntType(LANES)
    return types.boolean, lambda context, builder, mask: builder.icmp_unsigned(
        "!=", builder.bitcast(mask, bits), bits(0)
    )
