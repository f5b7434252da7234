"""What the loop over segments does with one vector of a row.

A step takes the loop's `arrays`: its operands after the ids, then its first and last result. A
reduction keeps 8 bytes of `state` for each element of a segment: a float64 sum, or else, by
vectors in turn, the extreme so far and how many entries attain it.
"""

import math
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from grads._kernels.cpu.compiled.loops.lanes import Lanes
from grads._kernels.cpu.compiled.loops.memory import I32, I64, element, low_level
from grads._kernels.cpu.compiled.loops.vectors import _load, _store


class Steps(NamedTuple):
    start: Any  # (state, slot)
    update: Any  # (state, slot, arrays, place in the rows, place in the tables, count)
    finish: Any  # (state, slot, arrays, place in the tables, count)
    write: Any  # (arrays, place in the rows, place in the tables, count), which needs no state


def steps_of(action: str, formula: Any, row_operands: int, lanes: int) -> Steps:
    floats, doubles, words = (
        ir.VectorType(kind, lanes) for kind in (ir.FloatType(), ir.DoubleType(), I32)
    )
    kinds = [doubles] if action == "sum" else [floats, words]
    operands = formula.__code__.co_argcount - 1

    def places(context: Any, builder: Any, state: Any, slot: Any) -> list[Any]:
        """Whole vectors, as a load must wait for a masked store to reach the cache."""
        first = element(context, builder, state, slot, I64(lanes))
        return [
            builder.gep(builder.bitcast(first, kind.as_pointer()), [I64(k)])
            for k, kind in enumerate(kinds)
        ]

    def term(context: Any, builder: Any, arrays: Any, row: Any, at: Any, count: Any) -> Lanes:
        spans = cgutils.unpack_tuple(builder, arrays)[:operands]
        loaded = [
            _load(context, builder, span, row if k < row_operands else at, count, lanes)
            for k, span in enumerate(spans)
        ]
        return formula(Lanes, *(Lanes(builder, value) for value in loaded))

    def start(context: Any, builder: Any, state: Any, slot: Any) -> None:
        first = {"max": -math.inf, "min": math.inf}.get(action, 0.0)
        for place, kind, value in zip(places(context, builder, state, slot), kinds, (first, 0)):  # noqa: B905
            builder.store(kind([value] * lanes), place, align=4)

    def update(context: Any, builder: Any, state: Any, slot: Any, *where: Any) -> None:
        new, held = term(context, builder, *where), places(context, builder, state, slot)
        old, *ties = (
            Lanes(builder, builder.load(place, align=4, typ=kind))
            for place, kind in zip(held, kinds, strict=True)
        )
        if action == "sum":
            values = [old + Lanes(builder, builder.fpext(new.value, doubles))]
        else:
            attains = (new == old) | (new != new)
            beats = (new > old if action == "max" else new < old) | ((new != new) & (old == old))
            more = builder.add(ties[0].value, builder.zext(attains.value, words))
            values = [beats.where(new, old), beats.where(1, Lanes(builder, more))]
        for place, value in zip(held, values, strict=True):
            builder.store(value.value, place, align=4)

    def finish(context: Any, builder: Any, state: Any, slot: Any, *where: Any) -> None:
        arrays, at, count = where
        held = zip(places(context, builder, state, slot), kinds, strict=True)
        value, *ties = (builder.load(place, align=4, typ=kind) for place, kind in held)
        *_, first, last = cgutils.unpack_tuple(builder, arrays)
        if action == "sum":
            value = builder.fptrunc(value, floats)
        else:
            is_empty = builder.icmp_signed("==", ties[0], words(None))
            value = builder.select(is_empty, floats(None), value)
            _store(context, builder, last, at, count, builder.bitcast(ties[0], floats))
        _store(context, builder, first, at, count, value)

    def write(context: Any, builder: Any, arrays: Any, row: Any, at: Any, count: Any) -> None:
        value = term(context, builder, arrays, row, at, count).value
        _store(context, builder, cgutils.unpack_tuple(builder, arrays)[-1], row, count, value)

    return Steps(*map(_as_intrinsic, (start, update, finish, write)))


def _as_intrinsic(emit: Any) -> Any:
    return low_level(lambda *kinds: (types.void, emit))
