"""A scan's step as functions of lanes. Elements and states travel as the words that hold them."""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from grads._core.scan_steps import State, Step, held
from grads._kernels.cpu.compiled.loops.expressions import Vector
from grads._kernels.cpu.compiled.loops.lanes import LANES, Lanes
from grads._kernels.cpu.compiled.loops.memory import I64, element, low_level
from grads._kernels.cpu.compiled.loops.vectors import load_lanes, store_lanes, transposed_tile

TILE_WORDS = LANES * LANES


def _vector_of(dtype: np.dtype) -> Any:
    floats = {"float32": ir.FloatType(), "float64": ir.DoubleType()}
    return ir.VectorType(floats.get(dtype.name, ir.IntType(8 * dtype.itemsize)), LANES)


class _Namespace:
    where, exp = staticmethod(Vector.where), staticmethod(Vector.exp)
    frexp, ldexp = staticmethod(Vector.frexp), staticmethod(Vector.ldexp)
    max_exponent = -np.finfo("float64").minexp

    def __init__(self, is_wide: bool) -> None:
        self.is_wide = is_wide

    def full_like(self, x: Vector, number: float) -> Vector:
        return Vector(x.builder, x.like(number))


class StepInLanes:
    """Its methods without an underscore make the functions that a loop calls."""

    def __init__(self, step: Step, dtype: np.dtype) -> None:
        self._step, self._xp = step, _Namespace(step.rounds and dtype == "float32")
        word = np.dtype(f"int{8 * dtype.itemsize}")
        self.word, self.state_word = word.type, np.int64 if self._xp.is_wide else word.type
        self._dtypes = [dtype if kind == "data" else word for kind in step.operands]
        self._padding = [held(*pair) for pair in zip(step.padding, self._dtypes, strict=True)]
        self.padding = tuple(int(number.view(word)) for number in self._padding)
        self._stored, self._words = _vector_of(dtype), _vector_of(word)
        scratch = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), []), "scratch")
        first = self._first(ir.IRBuilder(scratch.append_basic_block()))
        self._fields = [field.value.type for field in first]
        self.fields = len(first)
        self._state = types.UniTuple(Lanes(numba.from_dtype(np.dtype(self.state_word))), len(first))

    def _widened(self, builder: Any, value: Any) -> Vector:
        widens = self._xp.is_wide and value.type == self._stored
        return Vector(
            builder, builder.fpext(value, _vector_of(np.dtype(float))) if widens else value
        )

    def _narrowed(self, builder: Any, value: Any) -> Any:
        narrow = builder.fptrunc(value, self._stored) if self._xp.is_wide else value
        return builder.bitcast(narrow, self._words)

    def _first(self, builder: Any) -> State:
        values = [_vector_of(number.dtype)([number.item()] * LANES) for number in self._padding]
        values += [self._words(None)] * self._step.counts
        return self._step.lift(self._xp, *(self._widened(builder, value) for value in values))

    def _unpacked(self, builder: Any, words: Sequence[Any]) -> State:
        pairs = zip(words, self._fields, strict=True)
        return tuple(Vector(builder, builder.bitcast(*pair)) for pair in pairs)

    def _packed(self, builder: Any, state: State) -> Any:
        kind = _vector_of(np.dtype(self.state_word))
        return cgutils.pack_array(builder, [builder.bitcast(x.value, kind) for x in state])

    def _function(self, emit: Any) -> Any:
        return low_level(lambda *kinds: (self._state, emit))

    def start(self) -> Any:
        """`start(0)` is the state before the first element."""
        return self._function(lambda _, builder, zero: self._packed(builder, self._first(builder)))

    def restore(self) -> Any:
        """`restore(span, at, apart, count)` loads `count` lanes of fields that lie `apart`."""

        def emit(context: Any, builder: Any, span: Any, at: Any, apart: Any, count: Any) -> Any:
            places = [builder.add(at, builder.mul(apart, I64(k))) for k in range(self.fields)]
            words = [load_lanes(context, builder, span, place, count, LANES) for place in places]
            return cgutils.pack_array(builder, words)

        return self._function(emit)

    def absorb(self) -> Any:
        """`absorb(state, later, mask, is_shared)` combines states in the lanes of the mask.

        If `is_shared`, the first lane of `later` stands for all.
        """

        def emit(context: Any, builder: Any, state: Any, later: Any, mask: Any, shared: Any) -> Any:
            first, is_shared = _vector_of(np.dtype("int32"))(None), cgutils.is_true(builder, shared)
            words = [
                builder.select(is_shared, builder.shuffle_vector(x, x, first), x)
                for x in cgutils.unpack_tuple(builder, later)
            ]
            old = self._unpacked(builder, cgutils.unpack_tuple(builder, state))
            new = self._step.combine(self._xp, old, self._unpacked(builder, words))
            return self._packed(builder, tuple(map(Vector(builder, mask).where, new, old)))

        return self._function(emit)

    def advance(self, emits: bool) -> Any:
        """`advance(state, tiles, at, positions)` takes in a row of each operand's tile.

        If it `emits`, the same row of the following tiles gets the results.
        """

        def emit(context: Any, builder: Any, state: Any, tiles: Any, at: Any, places: Any) -> Any:
            def row(tile: int) -> tuple[Any, Any, Any, Any, Any]:
                return context, builder, tiles, builder.add(at, I64(tile * TILE_WORDS)), I64(LANES)

            given = [
                self._widened(
                    builder, builder.bitcast(load_lanes(*row(k), LANES), _vector_of(kind))
                )
                for k, kind in enumerate(self._dtypes)
            ]
            if self._step.counts:
                given.append(Vector(builder, builder.sext(places, self._words)))
            before = self._unpacked(builder, cgutils.unpack_tuple(builder, state))
            after = self._step.combine(self._xp, before, self._step.lift(self._xp, *given))
            results = self._step.emit(self._xp, before, after, *given) if emits else ()
            for k, result in enumerate(results, len(self._dtypes)):
                store_lanes(*row(k), self._narrowed(builder, result.value))
            return self._packed(builder, after)

        return self._function(emit)

    def narrow(self) -> Any:
        """`narrow(field)` is a field of floats in the dtype of the data."""

        def emit(context: Any, builder: Any, words: Any) -> Any:
            return self._narrowed(builder, builder.bitcast(words, self._fields[0]))

        return low_level(lambda words: (Lanes(numba.from_dtype(np.dtype(self.word))), emit))


@low_level
def transpose(tiles: Any, at: Any) -> Any:
    """Transpose a tile in place."""

    def emit(context: Any, builder: Any, tiles: Any, at: Any) -> None:
        first = element(context, builder, tiles, at, I64(TILE_WORDS))
        first = builder.bitcast(first, ir.VectorType(first.type.pointee, LANES).as_pointer())
        pointers = [builder.gep(first, [I64(k)]) for k in range(LANES)]
        rows = transposed_tile(builder, [builder.load(p, align=1) for p in pointers])
        for row, pointer in zip(rows, pointers, strict=True):
            builder.store(row, pointer, align=1)

    return types.void, emit
