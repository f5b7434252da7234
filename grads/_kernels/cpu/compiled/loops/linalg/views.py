"""A strided matrix whose entries are lanes. Slicing, flipping and transposing it move nothing."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, make_attribute_wrapper, models, register_model

from grads._kernels.cpu.compiled.loops.expressions import Vector
from grads._kernels.cpu.compiled.loops.lanes import LANES, Lanes
from grads._kernels.cpu.compiled.loops.linalg.entries import ComplexLanes, Entry
from grads._kernels.cpu.compiled.loops.memory import I64, Span, element, low_level
from grads._kernels.cpu.compiled.loops.vectors import LINE_BYTES, forbid_unrolling, has_avx512

# Entry [i, j] starts at `words[at + i * down + j * across]`.
_FIELDS = "words", "at", "down", "across", "rows", "columns"


class Matrix(types.Type):
    def __init__(self, entry: Lanes | ComplexLanes) -> None:
        self.entry, self.size = entry, LANES * (1 + isinstance(entry, ComplexLanes))
        super().__init__(f"Matrix({entry})")


@register_model(Matrix)
class _MatrixModel(models.StructModel):
    def __init__(self, manager: Any, kind: Matrix) -> None:
        members = [("words", Span(kind.entry.dtype)), *((f, types.int64) for f in _FIELDS[1:])]
        super().__init__(manager, kind, members)


for _field in ("rows", "columns"):
    make_attribute_wrapper(Matrix, _field, _field)


class _View:
    """A matrix in a function that is being built."""

    def __init__(self, context: Any, builder: Any, kind: Matrix, value: Any) -> None:
        self.context, self.builder, self.kind = context, builder, kind
        fields = cgutils.unpack_tuple(builder, value, len(_FIELDS))
        self.words, self.at, self.down, self.across, self.rows, self.columns = fields

    def offset(self, i: Any, j: Any) -> Any:
        add, mul = self.builder.add, self.builder.mul
        return add(add(self.at, mul(i, self.down)), mul(j, self.across))

    def but(self, **fields: Any) -> Any:
        values = [fields.get(name, getattr(self, name)) for name in _FIELDS]
        return cgutils.make_anonymous_struct(self.builder, values)

    def _pointers(self, i: Any, j: Any) -> list[Any]:
        size = self.kind.size
        first = element(self.context, self.builder, self.words, self.offset(i, j), I64(size))
        first = self.builder.bitcast(first, ir.VectorType(first.type.pointee, LANES).as_pointer())
        return [self.builder.gep(first, [I64(part)]) for part in range(size // LANES)]

    def __getitem__(self, place: Any) -> Entry:
        loaded = [self.builder.load(p, align=LINE_BYTES) for p in self._pointers(*place)]
        return Entry(*(Vector(self.builder, value) for value in loaded))

    def __setitem__(self, place: Any, entry: Entry) -> None:
        for pair in zip(entry.vectors(self.kind.entry), self._pointers(*place), strict=True):
            self.builder.store(*pair, align=LINE_BYTES)


@infer_global(operator.getitem)
@infer_global(operator.setitem)
class _Subscript(AbstractTemplate):
    def generic(self, args: Any, keywords: Any) -> Any:
        if not isinstance(args[0], Matrix):
            return None
        result = args[0].entry if len(args) == 2 else types.void
        return result(args[0], types.UniTuple(types.int64, 2), *map(types.unliteral, args[2:]))


@lower_builtin(operator.getitem, Matrix, types.UniTuple)
def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    a = _View(context, builder, signature.args[0], values[0])
    return a[cgutils.unpack_tuple(builder, values[1])].value(a.kind.entry)


@lower_builtin(operator.setitem, Matrix, types.UniTuple, types.Any)
def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    a = _View(context, builder, signature.args[0], values[0])
    entry = Entry.of(context, builder, values[2], signature.args[2], a.kind.entry.dtype)
    a[cgutils.unpack_tuple(builder, values[1])] = entry


@low_level
def matrix_at(words: Any, at: Any, rows: Any, columns: Any, dtype: Any) -> Any:
    """A matrix whose rows follow each other.

    A row of whole tiles has a spare entry after it, or its columns would crowd a few cache sets.
    """
    kind = Matrix((ComplexLanes if isinstance(dtype.dtype, types.Complex) else Lanes)(words.dtype))

    def emit(
        context: Any, builder: Any, words: Any, at: Any, rows: Any, columns: Any, _: Any
    ) -> Any:
        left_over = builder.urem(columns, I64(LANES * LANES // kind.size))
        spare = builder.zext(builder.icmp_unsigned("==", left_over, I64(0)), I64)
        strides = builder.mul(builder.add(columns, spare), I64(kind.size)), I64(kind.size)
        return cgutils.make_anonymous_struct(builder, [words, at, *strides, rows, columns])

    return kind, emit


def _view(function: Any) -> Any:
    return low_level(
        lambda kind, *_: (kind, lambda c, b, a, *rest: function(_View(c, b, kind, a), *rest))
    )


@_view
def part(a: _View, top: Any, left: Any, rows: Any, columns: Any) -> Any:
    return a.but(at=a.offset(top, left), rows=rows, columns=columns)


@_view
def transposed(a: _View) -> Any:
    return a.but(down=a.across, across=a.down, rows=a.columns, columns=a.rows)


@_view
def upside_down(a: _View) -> Any:
    return a.but(at=a.offset(a.builder.sub(a.rows, I64(1)), I64(0)), down=a.builder.neg(a.down))


@low_level
def as_entry(a: Any, number: Any) -> Any:
    """A number as an entry for this matrix."""
    return a.entry, lambda context, builder, _, value: Entry.of(
        context, builder, value, number, a.entry.dtype
    ).value(a.entry)


def _block_shape(context: Any, kind: Matrix, most_rows: int) -> tuple[int, int]:
    """Entries that are summed side by side: enough to hide latency, in half of the registers."""
    register_bits = 16 * 512 if has_avx512(context) else 8 * 256
    entries = max(register_bits // (kind.size * kind.entry.dtype.bitwidth), 1)
    return min(max(entries // 4, 1), most_rows), min(entries, 4)


def _product(most_rows: int, combine: Any) -> Any:
    """A function of (c, a, b, keeps) that combines a b with c, or with 0 unless it `keeps` c."""

    def emit(context: Any, builder: Any, kind: Matrix, *values: Any) -> None:
        c, a, b = (_View(context, builder, kind, value) for value in values[:3])
        height, width = _block_shape(context, kind, most_rows)

        def lines(first: Any, count: int, end: Any) -> list[Any]:
            """A block at the edge repeats its last line."""
            own, last = [builder.add(first, I64(k)) for k in range(count)], builder.sub(end, I64(1))
            return [builder.select(builder.icmp_signed("<", x, last), x, last) for x in own]

        with (
            cgutils.for_range_slice(builder, I64(0), c.columns, I64(width)) as (left, _),
            cgutils.for_range_slice(builder, I64(0), c.rows, I64(height)) as (top, _),
        ):
            rows, columns = lines(top, height, c.rows), lines(left, width, c.columns)
            places, entry = [(i, j) for i in rows for j in columns], kind.entry
            zero = context.get_constant_null(entry)
            starts = [builder.select(values[3], c[place].value(entry), zero) for place in places]
            sums = [cgutils.alloca_once_value(builder, start) for start in starts]

            def current(total: Any) -> Entry:
                return Entry.of(context, builder, builder.load(total), entry, entry.dtype)

            with cgutils.for_range(builder, a.columns) as loop:
                forbid_unrolling(builder)
                xs, ys = [a[i, loop.index] for i in rows], [b[loop.index, j] for j in columns]
                for total, term in zip(sums, (x * y for x in xs for y in ys), strict=True):
                    builder.store(combine(current(total), term).value(entry), total)
            for total, place in zip(sums, places, strict=True):
                c[place] = current(total)

    return low_level(lambda kind, *_: (types.void, lambda c, b, *values: emit(c, b, kind, *values)))


add_product, subtract_row_product = _product(2, operator.add), _product(1, operator.sub)
