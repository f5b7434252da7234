"""What the loop over segments does with one vector of each of a few rows.

`arrays` are the loop's operands after the ids, then its first and last result. A reduction keeps
8 bytes of `state` for each element of a segment: a float64 sum, or else, by vectors in turn, the
extreme so far and how many entries attain it.
"""

import math
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core.cgutils import unpack_tuple

from grads._kernels.cpu.compiled.loops.expressions import Vector
from grads._kernels.cpu.compiled.loops.memory import I32, I64, element, low_level
from grads._kernels.cpu.compiled.loops.vectors import load_lanes, store_lanes

_START = {"sum": [0.0], "bound": [-math.inf], "max": [-math.inf, 0], "min": [math.inf, 0]}


class Steps(NamedTuple):
    """`rows` and `segments` are tuples of as many numbers. Each `place` is (first, pitch).

    Row `r` of segment `s` has `count` elements at `first + r * pitch` of the rows, and at
    `first + s * pitch` of the tables and of the state.
    """

    start: Any  # (state, at)
    update: Any  # (state, its place, arrays, rows, their place, segments, their place, count)
    finish: Any  # (state, at, arrays, at, count)
    write: Any  # (arrays, rows, their place, segments, their place, count)


def steps_of(action: str, formula: Any, row_operands: int, lanes: int) -> Steps:
    floats, doubles, words = (
        ir.VectorType(kind, lanes) for kind in (ir.FloatType(), ir.DoubleType(), I32)
    )
    kinds = {"sum": [doubles], "bound": [floats]}.get(action, [floats, words])

    def slots(context: Any, builder: Any, state: Any, at: Any) -> list[Any]:
        """Whole vectors, as a load must wait for a masked store to reach the cache."""
        first = element(context, builder, state, at, I64(lanes))
        pointers = [builder.bitcast(first, kind.as_pointer()) for kind in kinds]
        return [builder.gep(pointer, [I64(k)]) for k, pointer in enumerate(pointers)]

    def held(builder: Any, pointers: list[Any]) -> list[Vector]:
        pairs = zip(pointers, kinds, strict=True)
        return [Vector(builder, builder.load(at, align=4, typ=kind)) for at, kind in pairs]

    def terms(context: Any, builder: Any, arrays: Any, *where: Any) -> list[Vector]:
        """The formula takes the rows as one vector, so that short ones fill the registers."""
        in_rows, in_tables = _offsets(builder, *where[:2]), _offsets(builder, *where[2:4])
        operands = []
        for k, span in enumerate(unpack_tuple(builder, arrays)[: formula.__code__.co_argcount - 1]):
            offsets = in_rows if k < row_operands else in_tables
            vectors = [load_lanes(context, builder, span, at, where[-1], lanes) for at in offsets]
            operands.append(Vector.joined(builder, vectors))
        return formula(Vector, *operands).split(lanes)

    def combined(builder: Any, new: Vector, old: Vector, *ties: Vector) -> list[Vector]:
        if action == "sum":
            return [old + Vector(builder, builder.fpext(new.value, doubles))]
        old = old.fenced()  # or the select and the store become a masked store
        beats = new < old if action == "min" else new > old
        if action == "bound":
            return [beats.where(new, old)]
        beats |= (new != new) & (old == old)
        attains = (new == old) | (new != new)
        more = builder.add(ties[0].value, builder.zext(attains.value, words))
        return [beats.where(new, old), beats.where(1, Vector(builder, more))]

    def start(context: Any, builder: Any, state: Any, at: Any) -> None:
        pointers = slots(context, builder, state, at)
        for pointer, kind, value in zip(pointers, kinds, _START[action], strict=True):
            builder.store(kind([value] * lanes), pointer, align=4)

    def update(context: Any, builder: Any, state: Any, place: Any, *where: Any) -> None:
        offsets = _offsets(builder, where[3], place)
        for at, new in zip(offsets, terms(context, builder, *where), strict=True):
            pointers = slots(context, builder, state, at)
            values = combined(builder, new, *held(builder, pointers))
            for pointer, value in zip(pointers, values, strict=True):
                builder.store(value.value, pointer, align=4)

    def finish(context: Any, builder: Any, state: Any, at: Any, arrays: Any, *where: Any) -> None:
        value, *ties = (x.value for x in held(builder, slots(context, builder, state, at)))
        (*_, first, last), (to, count) = unpack_tuple(builder, arrays), where
        if action == "sum":
            value = builder.fptrunc(value, floats)
        if ties:
            is_empty = builder.icmp_signed("==", ties[0], words(None))
            value = builder.select(is_empty, floats(None), value)
            store_lanes(context, builder, last, to, count, builder.bitcast(ties[0], floats))
        store_lanes(context, builder, first, to, count, value)

    def write(context: Any, builder: Any, arrays: Any, *where: Any) -> None:
        result, offsets = unpack_tuple(builder, arrays)[-1], _offsets(builder, *where[:2])
        for at, new in zip(offsets, terms(context, builder, arrays, *where), strict=True):
            store_lanes(context, builder, result, at, where[-1], new.value)

    return Steps(*map(_as_intrinsic, (start, update, finish, write)))


def _offsets(builder: Any, numbers: Any, place: Any) -> list[Any]:
    first, pitch = unpack_tuple(builder, place)
    wide = [builder.sext(n, I64) if n.type != I64 else n for n in unpack_tuple(builder, numbers)]
    return [builder.add(first, builder.mul(n, pitch)) for n in wide]


def _as_intrinsic(emit: Any) -> Any:
    return low_level(lambda *kinds: (types.void, emit))
