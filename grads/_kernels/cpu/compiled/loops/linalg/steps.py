"""What several factorisations are made of."""

from typing import Any

from grads._kernels.cpu.compiled.loops.linalg.entries import (
    any_lane,
    choose,
    magnitude,
    maximum,
    minus_product,
    plus_squared,
    quotient,
    real,
    sqrt,
    times,
    unit_factor,
)
from grads._kernels.cpu.compiled.loops.linalg.views import (
    as_entry,
    part,
    subtract_row_product,
    transposed,
    upside_down,
)
from grads._kernels.cpu.compiled.loops.memory import inlined
from grads._kernels.cpu.compiled.loops.vectors import keep_rolled


@inlined
def set_identity(a: Any) -> None:
    for i in range(a.rows):
        for j in range(a.columns):
            keep_rolled()
            a[i, j] = i == j


@inlined
def largest(a: Any) -> Any:
    """The largest magnitude that is not NaN."""
    size = real(as_entry(a, 0))
    for i in range(a.rows):
        for j in range(a.columns):
            keep_rolled()
            size = maximum(magnitude(a[i, j]), size)
    return size


@inlined
def length(row: Any) -> Any:
    """The 2-norm, with no overflow or underflow on the way."""
    scale, total = unit_factor(largest(row))[0], real(as_entry(row, 0))
    for j in range(row.columns):
        keep_rolled()
        total = plus_squared(total, times(row[0, j], scale))
    return sqrt(total) / scale


@inlined
def exchange_rows(a: Any, k: int, choice: Any) -> None:
    """Row k trades places with a later one, which each lane chooses for itself."""
    for i in range(k + 1, a.rows):
        is_chosen = choice == i
        if any_lane(is_chosen):
            for j in range(a.columns):
                keep_rolled()
                x, y = a[k, j], a[i, j]
                a[k, j], a[i, j] = choose(is_chosen, y, x), choose(is_chosen, x, y)


@inlined
def subtract_multiple(a: Any, i: int, factor: Any, row: Any) -> None:
    for j in range(row.columns):
        keep_rolled()
        a[i, j] = minus_product(a[i, j], factor, row[0, j])


@inlined
def substitute(t: Any, b: Any, is_lower: bool, has_unit_diagonal: bool) -> None:
    """Replace b by T⁻¹ b, for one triangle T of t."""
    if not is_lower:
        t, b = transposed(upside_down(transposed(upside_down(t)))), upside_down(b)
    for i in range(b.rows):
        row = part(b, i, 0, 1, b.columns)
        if i:
            subtract_row_product(row, part(t, i, 0, 1, i), b, True)
        if not has_unit_diagonal:
            for j in range(b.columns):
                keep_rolled()
                row[0, j] = quotient(row[0, j], t[i, i])
