"""Householder's QR, with LAPACK's signs."""

from typing import Any

from grads._kernels.cpu.compiled.loops.linalg.batches import over_groups, slots_of
from grads._kernels.cpu.compiled.loops.linalg.entries import conj, formula, times
from grads._kernels.cpu.compiled.loops.linalg.steps import (
    largest,
    length,
    set_identity,
    subtract_multiple,
)
from grads._kernels.cpu.compiled.loops.linalg.views import part, subtract_row_product, transposed
from grads._kernels.cpu.compiled.loops.memory import inlined
from grads._kernels.cpu.compiled.loops.vectors import keep_rolled


@formula("real", "entry")
def _reflection(head: Any, norm: Any, largest_of_tail: Any) -> Any:
    """β and τ such that (I - τ v vᴴ)ᴴ takes a column to β e₁. A reduced column stays as it is."""
    is_reduced = largest_of_tail.equals(0) & head.equals(head.real())
    beta = (head.real() * -1 > 0).where(norm, norm * -1)
    return is_reduced.where(head.real(), beta), is_reduced.where(
        norm.like(0), norm.like(1) - head / beta
    )


# v is x / (x₀ - β), here in two steps, because that difference may overflow.
_direction = formula("entry")(lambda x, beta, tau: tau.equals(0).where(x, x / beta / (tau * -1)))


@inlined
def _reflect(b: Any, v: Any, tau: Any, spare: Any) -> None:
    """b becomes (I - τ v vᴴ) b. The first entry of the column v stands for 1."""
    adjoint, sums = part(spare, 0, 0, 1, b.rows), part(spare, 1, 0, 1, b.columns)
    adjoint[0, 0] = -1
    for i in range(1, b.rows):
        keep_rolled()
        adjoint[0, i] = times(conj(v[i, 0]), -1)
    subtract_row_product(sums, adjoint, b, False)
    for i in range(b.rows):
        subtract_multiple(b, i, times(v[i, 0], tau) if i else tau, sums)


@inlined
def householder(a: Any, q: Any, spare: Any) -> None:
    """Leaves R in the upper triangle of a. `spare` has 3 rows as long as the longer side."""
    m, n, steps = a.rows, a.columns, min(a.rows, a.columns)
    for k in range(steps):
        v = part(a, k, k, m - k, 1)
        tail = largest(part(transposed(v), 0, 1, 1, m - k - 1))
        beta, tau = _reflection(v[0, 0], length(transposed(v)), tail)
        v[0, 0], spare[2, k] = beta, tau
        for i in range(1, m - k):
            keep_rolled()
            v[i, 0] = _direction(v[i, 0], beta, tau)
        if k + 1 < n:
            _reflect(part(a, k, k + 1, m - k, n - k - 1), v, conj(tau), spare)
    set_identity(q)
    for k in range(steps - 1 if q.columns else -1, -1, -1):
        _reflect(part(q, k, k, m - k, q.columns - k), part(a, k, k, m - k, 1), spare[2, k], spare)


def build(dtype: str) -> Any:
    """The slots are a, whose first rows become R; then Q."""
    slot, _ = slots_of(dtype)

    def work(plan: Any, room: Any) -> None:
        m, n = plan.sizes[0], plan.sizes[1]
        a, q = slot(plan, room, 0, m, n), slot(plan, room, 1, m, plan.sizes[2])
        householder(a, q, slot(plan, room, 2, 3, max(m, n)))
        for i in range(m):
            for j in range(min(i, n)):
                keep_rolled()
                a[i, j] = 0

    return over_groups(dtype, work)
