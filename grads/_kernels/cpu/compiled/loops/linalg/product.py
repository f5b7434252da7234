"""The product of two or three matrices, any of which may be transposed."""

from typing import Any

from grads._kernels.cpu.compiled.loops.linalg.batches import over_groups, slots_of
from grads._kernels.cpu.compiled.loops.linalg.views import add_product, transposed
from grads._kernels.cpu.compiled.loops.memory import inlined


def build(dtype: str) -> Any:
    """Factor k is in slot 2k - 1, the first in 0, and the product up to it in slot 2k."""
    slot, _ = slots_of(dtype)

    @inlined
    def factor(plan: Any, room: Any, k: int) -> Any:
        number, rows, columns = max(2 * k - 1, 0), plan.sizes[k], plan.sizes[k + 1]
        if plan.transposed >> k & 1:
            return transposed(slot(plan, room, number, columns, rows))
        return slot(plan, room, number, rows, columns)

    def work(plan: Any, room: Any) -> None:
        left = factor(plan, room, 0)
        for k in range(1, plan.factors):
            right = factor(plan, room, k)
            product = slot(plan, room, 2 * k, left.rows, right.columns)
            add_product(product, left, right, False)
            left = product

    return over_groups(dtype, work)
