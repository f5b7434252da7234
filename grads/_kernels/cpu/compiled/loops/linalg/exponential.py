"""The matrix exponential and its derivative, by the method of the reference."""

from typing import Any

import numpy as np

from grads._kernels.cpu.compiled.loops.lanes import where
from grads._kernels.cpu.compiled.loops.linalg.batches import over_groups, slots_of
from grads._kernels.cpu.compiled.loops.linalg.entries import (
    any_lane,
    choose,
    is_finite,
    magnitude,
    maximum,
    plus,
    plus_product,
    quotient,
    real,
    times,
)
from grads._kernels.cpu.compiled.loops.linalg.views import add_product, as_entry, part
from grads._kernels.cpu.compiled.loops.memory import inlined
from grads._kernels.cpu.compiled.loops.vectors import keep_rolled
from grads._kernels.reference.linalg.exponential import SHRUNK

# Horner's rule needs the least scratch, and the fewest products at this norm.
LARGEST_NORM, DEGREES = 1 / 16, {32: 5, 64: 9}


@inlined
def _halve(a: Any) -> Any:
    """Halve each matrix until its norm is small. Gives how many times."""
    norm = halvings = real(as_entry(a, 0))
    for i in range(a.rows):
        total = real(as_entry(a, 0))
        for j in range(a.columns):
            keep_rolled()
            total = total + magnitude(a[i, j]) * SHRUNK
        norm = maximum(total, norm)
    is_large = is_finite(norm) & (norm > LARGEST_NORM * SHRUNK)
    while any_lane(is_large):
        factor = where(is_large, real(as_entry(a, 0.5)), 1)
        for i in range(a.rows):
            for j in range(a.columns):
                keep_rolled()
                a[i, j] = times(a[i, j], factor)
        norm, halvings = norm * factor, where(is_large, halvings + 1, halvings)
        is_large = is_large & (norm > LARGEST_NORM * SHRUNK)
    return halvings


@inlined
def _multiply(product: Any, left: Any, right: Any) -> None:
    """Each is a square matrix, with its derivative below it if one is wanted."""
    n = product.columns
    add_product(product, left, right, False)
    if product.rows > n:
        add_product(part(product, n, 0, n, n), left, part(right, n, 0, n, n), True)


def build(dtype: str) -> Any:
    """The slots are a and a direction; the exponential and its derivative; and scratch."""
    (slot, real_slot), degree = slots_of(dtype), DEGREES[np.finfo(dtype).bits]

    def work(plan: Any, room: Any) -> None:
        n, rows = plan.sizes[0], plan.sizes[0] * plan.factors
        a, e = slot(plan, room, 0, rows, n), slot(plan, room, 2, rows, n)
        product, ones = slot(plan, room, 3, rows, n), real_slot(plan, room, 4, rows, 1)
        direction, halvings = slot(plan, room, 1, n, n), _halve(part(a, 0, 0, n, n))
        for i in range(rows):
            ones[i, 0] = 1
            for j in range(n):
                keep_rolled()
                a[i, j] = a[i, j] if i < n else direction[i - n, j]
                e[i, j] = quotient(a[i, j], degree)
        for power in range(degree - 1, 0, -1):
            keep_rolled()
            _multiply(product, a, e)
            for i in range(rows):
                for j in range(n):
                    keep_rolled()
                    e[i, j] = times(plus(a[i, j], product[i, j]), 1 / power)
        while any_lane(halvings > 0):
            is_due, halvings = halvings > 0, halvings - 1
            _multiply(product, e, e)
            for i in range(rows):
                own, weight = (ones[i, 0], 1.0) if i < n else (ones[i - n, 0], 0.5)
                for j in range(n):
                    keep_rolled()
                    square = plus_product(product[i, j], e[i, j], own + ones[j, 0])
                    e[i, j] = choose(is_due, times(square, weight), e[i, j])
            for i in range(n):
                keep_rolled()
                moved = where(magnitude(e[i, i]) > 0.5, ones[i, 0], 0)
                e[i, i], ones[i, 0] = plus(e[i, i], moved), ones[i, 0] - moved
        for i in range(n):
            e[i, i] = plus(e[i, i], ones[i, 0])
            for j in range(n):
                keep_rolled()
                direction[i, j] = e[rows - n + i, j]

    return over_groups(dtype, work)
