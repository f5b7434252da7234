"""Elimination with partial pivoting: the determinant, and the inverse or a solution."""

from typing import Any

from grads._kernels.cpu.compiled.loops.lanes import where
from grads._kernels.cpu.compiled.loops.linalg.batches import over_groups, slots_of
from grads._kernels.cpu.compiled.loops.linalg.entries import (
    formula,
    magnitude,
    maximum,
    real,
    times,
    unit_factor,
)
from grads._kernels.cpu.compiled.loops.linalg.steps import (
    exchange_rows,
    largest,
    substitute,
    subtract_multiple,
)
from grads._kernels.cpu.compiled.loops.linalg.views import as_entry, part, transposed
from grads._kernels.cpu.compiled.loops.memory import inlined
from grads._kernels.cpu.compiled.loops.vectors import keep_rolled

# These three are `row_exponents`, `column_exponents` and `multipliers` of the reference.
_lift = formula("real")(lambda x: (x.unit_factor()[0] * 2.0 ** (x.limits.minexp // 8)).maximum(1))


@formula("real")
def _drop(size: Any) -> Any:
    safe = 2.0 ** (size.limits.maxexp - size.limits.nmant - 4)
    return size.maximum(safe).unit_factor()[0] * safe


_multiplier = formula("entry")(lambda x, pivot: x.equals(pivot).where(x.like(1), x / pivot))


@inlined
def _scale(a: Any, rows: Any, columns: Any) -> None:
    for i in range(a.rows):
        for j in range(a.columns):
            keep_rolled()
            a[i, j] = times(a[i, j], rows[0, i] * columns[0, j])


@inlined
def _factor(a: Any, b: Any) -> Any:
    """Leaves L and U in a, exchanges the rows of b alike, and gives the determinant in parts."""
    n, mantissa, exponent = a.rows, as_entry(a, 1), real(as_entry(a, 0))
    for k in range(n):
        best, choice = magnitude(a[k, k]), real(as_entry(a, k))
        for i in range(k + 1, n):
            keep_rolled()
            size = magnitude(a[i, k])
            best, choice = maximum(size, best), where(size > best, i, choice)
        unused = 0 if b.columns else k  # only a solve reads L
        exchange_rows(part(a, 0, unused, n, n - unused), k, choice)
        exchange_rows(b, k, choice)
        pivot, rest = a[k, k], part(a, 0, k + 1, n, n - k - 1)
        unit, power = unit_factor(pivot)
        mantissa = times(mantissa, times(pivot, where(choice == k, unit, 0 - unit)))
        exponent = exponent + power
        for i in range(k + 1, n):
            a[i, k] = _multiplier(a[i, k], pivot)
            subtract_multiple(rest, i, a[i, k], part(rest, k, 0, 1, rest.columns))
    return mantissa, exponent


def build(dtype: str) -> Any:
    """The slots are a, b or the inverse, the determinant's mantissa and exponent, and scales."""
    slot, real_slot = slots_of(dtype)

    def work(plan: Any, room: Any) -> None:
        n, columns = plan.sizes[0], plan.sizes[1]
        a, b = slot(plan, room, 0, n, n), slot(plan, room, 1, n, columns)
        lift, drop = real_slot(plan, room, 4, 1, n), real_slot(plan, room, 5, 1, n)
        last, shift = real_slot(plan, room, 6, 1, columns), real(as_entry(a, 0))
        if plan.transposed & 1:
            a = transposed(a)
        if plan.transposed & 2:
            b = transposed(b)
        for k in range(n):
            lift[0, k] = _lift(largest(part(a, k, 0, 1, n)))
            drop[0, k] = _drop(largest(part(transposed(a), k, 0, 1, n)))
            shift = shift + unit_factor(lift[0, k] * drop[0, k])[1]
        _scale(a, lift, drop)
        b_or_order = b
        if plan.inverts:  # scaled last, since a huge row times a tiny row's inverse would overflow
            last, b_or_order = lift, part(b, 0, 0, n, 1)
            for i in range(n):  # the identity's rows are exchanged by their numbers
                b[i, 0] = i
        else:
            for j in range(columns):
                last[0, j] = _drop(largest(part(transposed(b), j, 0, 1, n)))
            _scale(b, lift, last)
            for j in range(columns):
                keep_rolled()
                last[0, j] = 1 / last[0, j]
        mantissa, exponent = _factor(a, b_or_order)
        for i in range(n * plan.inverts):
            number = real(b[i, 0])
            for j in range(n):
                keep_rolled()
                b[i, j] = where(number == j, real(as_entry(a, 1)), 0)
        slot(plan, room, 2, 1, 1)[0, 0] = mantissa
        real_slot(plan, room, 3, 1, 1)[0, 0] = exponent - shift
        if columns:
            for sweep in range(2):
                keep_rolled()
                substitute(a, b, sweep == 0, sweep == 0)
            _scale(b, drop, last)

    return over_groups(dtype, work)
