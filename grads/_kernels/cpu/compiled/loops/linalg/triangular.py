"""Cholesky's factorisation, and substitution through a triangle."""

from typing import Any

import numpy as np

from grads._kernels.cpu.compiled.loops.linalg.batches import over_groups, slots_of
from grads._kernels.cpu.compiled.loops.linalg.entries import (
    choose,
    conj,
    is_finite,
    quotient,
    real,
    sqrt,
)
from grads._kernels.cpu.compiled.loops.linalg.steps import substitute, subtract_multiple
from grads._kernels.cpu.compiled.loops.linalg.views import part, transposed
from grads._kernels.cpu.compiled.loops.memory import inlined
from grads._kernels.cpu.compiled.loops.vectors import keep_rolled


@inlined
def _cholesky(a: Any) -> None:
    """Lᴴ is kept in the upper triangle meanwhile, where its rows are contiguous."""
    n, is_definite = a.rows, is_finite(a[0, 0])
    for k in range(n):
        pivot, rest = real(a[k, k]), part(a, 0, k + 1, n, n - k - 1)
        is_definite = is_definite & (pivot > 0) & is_finite(pivot)
        root = sqrt(pivot)
        a[k, k] = root
        for i in range(k + 1, n):
            entry = quotient(a[i, k], root)
            a[i, k], a[k, i] = entry, conj(entry)
            subtract_multiple(rest, i, entry, part(rest, k, 0, 1, i - k))
    for i in range(n):
        for j in range(i + 1):
            keep_rolled()
            entry = choose(is_definite, a[i, j], np.nan)
            a[j, i] = 0
            a[i, j] = entry


def build(dtype: str) -> Any:
    """The slots are a and b. Without columns in b, it factors a."""
    slot, _ = slots_of(dtype)

    def work(plan: Any, room: Any) -> None:
        n, columns = plan.sizes[0], plan.sizes[1]
        a, b = slot(plan, room, 0, n, n), slot(plan, room, 1, n, columns)
        if columns == 0:
            _cholesky(a)
        else:
            if plan.on_right:  # x T = b is Tᵀ xᵀ = bᵀ
                b = transposed(slot(plan, room, 1, columns, n))
            flips = plan.transposed != plan.on_right
            a = transposed(a) if flips else a
            substitute(a, b, plan.is_lower != flips, plan.has_unit_diagonal == 1)

    return over_groups(dtype, work)
